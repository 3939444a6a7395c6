"""The model, its file, and the run loop."""
