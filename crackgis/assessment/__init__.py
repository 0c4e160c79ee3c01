"""From measurements to grades."""
