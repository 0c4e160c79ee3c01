"""Probability to centrelines and widths, and their fusion across images."""
