"""One HTML file on a model, for a reviewer to read and archive. It holds none of the rows."""
