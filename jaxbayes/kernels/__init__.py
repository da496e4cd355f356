"""Score forms, their reductions, and the loops that run them. Pure JAX."""
