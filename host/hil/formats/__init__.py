"""The model file and the report, with their migrations."""
