"""Sample sets, folders and tables."""
