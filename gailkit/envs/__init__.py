"""Building environments and translating their spaces. Nothing here imports torch."""
