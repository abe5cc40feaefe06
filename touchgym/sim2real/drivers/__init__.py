"""The only modules that import a vendor's SDK. Each converts to SI units and RGB, and none has run on hardware."""
