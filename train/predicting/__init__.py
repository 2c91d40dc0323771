"""What `predict` does: answering, writing, drawing, and following folders and streams."""
