"""What records hold, in figures, words and pages. It never sees files or a terminal."""
