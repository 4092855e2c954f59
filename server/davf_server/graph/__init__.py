"""From transitions to graphs."""
