"""What `audit`, `label` and `predict --sort-into` do with a folder."""
