"""Pages that a person can read: each one file, with no scripts and nothing to fetch."""
