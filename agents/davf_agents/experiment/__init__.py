"""Runs arms × seeds in parallel, and reports on them. It knows no task and no learner."""
