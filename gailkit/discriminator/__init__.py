"""The learned reward: network, fitting, and the value of an episode's end."""
