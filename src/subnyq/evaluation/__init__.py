"""Splits, metrics and cost."""
