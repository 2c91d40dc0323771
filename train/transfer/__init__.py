"""The parts of attribute transfer that `train.tasks.transfer` and `train.study` put together."""
