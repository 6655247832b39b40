"""Environments and scripted experts for `benchmark_tasks.py`."""
