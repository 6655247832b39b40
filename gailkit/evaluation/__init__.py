"""Scores, and the distance between a policy and the demonstrations."""
