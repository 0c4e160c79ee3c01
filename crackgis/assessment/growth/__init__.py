"""What changed between surveys."""
