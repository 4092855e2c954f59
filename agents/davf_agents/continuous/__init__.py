"""Learners and experiments for tasks whose observations are floats."""
