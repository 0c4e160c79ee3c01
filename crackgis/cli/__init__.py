"""The `crackgis` command."""
