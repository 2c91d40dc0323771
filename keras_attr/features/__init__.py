"""Images to features, through a cache."""
