"""`edit`: keeps a survey loaded, so that each edit in the plugin is graded and saved at once."""
