"""Where each of a file's records is, in memory and saved."""
