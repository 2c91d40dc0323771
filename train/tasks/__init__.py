"""One module a task. Each has `load(request) -> Data` and `run(job, data) -> Outcome`."""
