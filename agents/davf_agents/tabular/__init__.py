"""Agents for discrete states and actions, and the experiments that compare them."""
