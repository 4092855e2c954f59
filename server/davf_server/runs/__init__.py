"""Runs: what each has been told, and the one thread that changes them."""
