"""The queue, the worker, forks and exits, and the order of outputs."""
