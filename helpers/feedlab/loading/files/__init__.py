"""The files of a folder: their list, their checks, and what is written to the cache for them."""
