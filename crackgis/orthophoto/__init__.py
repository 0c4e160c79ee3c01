"""The true-scale image of each face."""
