"""From an equation to its values."""
