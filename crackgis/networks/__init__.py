"""Network definitions and the model file."""
