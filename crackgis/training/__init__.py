"""Labelled data, rendered examples, metrics and the training loop."""
