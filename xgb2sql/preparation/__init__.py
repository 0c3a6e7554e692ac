"""From the code in front of a model to formulas for its features."""
