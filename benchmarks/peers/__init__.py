"""Peers that run in processes, or environments, of their own."""
