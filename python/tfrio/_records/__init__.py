"""Has the core read records from files: in order, by number and by key."""
