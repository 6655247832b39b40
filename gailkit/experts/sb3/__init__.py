"""Stable-Baselines3 experts, trained on the spot or loaded. This is that library's one home."""
