"""Widgets, a file each. They draw results that they are handed."""
