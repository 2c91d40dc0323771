"""Measures every speed figure side by side. Needs the `benchmarks` extra, and a quiet machine.

python -m benchmarks.speed FOLDER RELEASE [--only encoding small predict serving cub]

FOLDER receives the caches, the runs and the exports. RELEASE is a checkout of commit 815d78b.
"""
