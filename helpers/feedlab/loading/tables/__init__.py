"""Tables of files and labels: from their text to an entry for each file that they name."""
