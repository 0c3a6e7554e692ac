"""From what a front end read, and the options, to a scorer."""
