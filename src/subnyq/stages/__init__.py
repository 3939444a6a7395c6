"""The four stages of the pipeline: a small protocol each, and one kind a file."""
