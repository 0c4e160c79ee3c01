"""Which photo is used for each spot of a face, and how well it shows it."""
