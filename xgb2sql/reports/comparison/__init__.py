"""Two models on the same rows: what a new one would change, and whether it is better."""
