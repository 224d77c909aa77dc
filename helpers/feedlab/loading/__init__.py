"""Sample sets, folders, tables and decoding."""
