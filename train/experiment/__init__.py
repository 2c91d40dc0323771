"""One run: what was asked, its data, its folder and its stages."""
