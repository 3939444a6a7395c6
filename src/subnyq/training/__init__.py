"""A recipe and data in, a model out. Only this layer imports torch, and only for networks."""
