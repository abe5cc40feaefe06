"""The entry point of `touchgym/UsbInsert-v0`, a configuration of `touchgym.envs.connector`."""
