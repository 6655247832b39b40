"""Mathematics that knows nothing of environments or demonstrations."""
