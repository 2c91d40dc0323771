"""Full-size runs and timings. Run each from the checkout, as `python -m benchmarks.NAME`.

`sets` has the images, and `harness` the draws, baselines and tables. Only `internals` imports what
is not public in `keras_attr`.
"""
