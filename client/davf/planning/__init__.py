"""Ways to any goal through a run's graph."""
