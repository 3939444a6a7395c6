"""Classifiers label windows from their measurements alone."""
