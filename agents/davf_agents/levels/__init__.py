"""Tasks with a new level in every episode: MiniGrid, from its partial view."""
