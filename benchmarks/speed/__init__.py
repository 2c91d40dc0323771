"""Measures every speed figure side by side. Needs the `benchmarks` extra, and a quiet machine.

python -m benchmarks.speed EMPTY_FOLDER [--only encoding head serving runs help]
"""
