"""The training loop, and the devices and inputs that it runs on."""
