"""Boxes and masks, beside simple baselines and a fine-tuned DETR."""
