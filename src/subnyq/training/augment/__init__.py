"""Variations on real signals, which stand for people and devices that the data lacks."""
