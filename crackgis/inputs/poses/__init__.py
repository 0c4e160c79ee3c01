"""Pose files from other software."""
