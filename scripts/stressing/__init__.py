"""The parts of scripts/stress.py. Each takes a folder, a count and a generator, and returns its line of the report."""
