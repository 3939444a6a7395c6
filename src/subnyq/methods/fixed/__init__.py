"""The controller that keeps one level."""
