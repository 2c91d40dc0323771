"""Full-size runs and timings. Run each from the checkout, as `python -m benchmarks.NAME`."""
