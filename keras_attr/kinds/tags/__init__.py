"""Any number of tags an image."""
