"""The review of result folders: `desk` keeps the decisions, and `routes` serves them."""
