"""Finding and reading what the user supplies: photos, their tags and orthomosaics."""
