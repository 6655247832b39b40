"""Stepping environments with a policy, in this process or in workers."""
