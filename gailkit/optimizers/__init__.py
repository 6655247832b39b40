"""Policy optimizers, and the critic that they share."""
