"""The `touchgym` command: thin wrappers over the Python API, which import it only when they run.

The function of `touchgym GROUP NAME` is `run_GROUP_NAME_command`. Its signature and docstring are its flags and help.
"""
