"""What a fit found, and the pictures of it."""
