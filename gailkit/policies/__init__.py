"""Policy networks, their action distributions, and the lean path that acts with them."""
