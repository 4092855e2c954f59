"""From a graph to the equation that a diffusion solves."""
