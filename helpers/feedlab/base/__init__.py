"""Paths, and the limits of the machine."""
