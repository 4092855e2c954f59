"""From graphs to values: pure functions over arrays."""
