"""KV caches, and the position embeddings that inference applies on the way into them."""
