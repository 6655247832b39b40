"""Wiring, the training loop, cloning and the choice of checkpoint."""
