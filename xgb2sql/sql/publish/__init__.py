"""The statements around the scoring query, and the files that hold them."""
