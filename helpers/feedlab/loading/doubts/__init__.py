"""Warnings for what has more than one reading. Nothing in this folder changes what is loaded."""
