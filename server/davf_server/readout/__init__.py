"""From values to what an agent reads."""
