"""Learners: what improves a policy, given steps and a reward to label them with."""
