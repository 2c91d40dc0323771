"""What boxes and masks share: a small decoder that is trained on a frozen backbone's maps."""
