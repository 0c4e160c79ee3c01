"""What is made of an archive's index: its summary, its tables, its map and its report."""
