"""What the commands other than compile tell about a model."""
