"""Sweeps: many runs from one file, on local processes or on Ray."""
