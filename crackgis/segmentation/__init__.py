"""Pixels to crack probability: tiling and the CPU and GPU runtimes."""
