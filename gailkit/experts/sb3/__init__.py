"""Stable-Baselines3 experts, trained on the spot or loaded. No other package imports that library."""
