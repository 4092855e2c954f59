"""Reaching any goal: mazes, logs of them, and the experiments on the planner."""
