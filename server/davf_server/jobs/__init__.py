"""Diffusions as jobs: their queue, and the workers that run them."""
