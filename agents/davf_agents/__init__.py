"""Environments, learners and experiments that use davf."""
