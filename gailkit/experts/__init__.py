"""Demonstrators, and the recorder that turns them into episodes."""
