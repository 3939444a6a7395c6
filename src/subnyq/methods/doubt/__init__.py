"""The controller that raises the level on doubt, and fetches what is flagged."""
