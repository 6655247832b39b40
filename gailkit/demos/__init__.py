"""Demonstrations: episodes, the HDF5 file, validation and selection. Nothing here imports torch."""
