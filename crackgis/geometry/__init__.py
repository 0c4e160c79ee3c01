"""Frames, cameras, pose adjustment, faces, view choice and the orthomosaic's pixels."""
