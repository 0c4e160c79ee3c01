"""The shipped weights. Installed as `crackgis.models`."""
