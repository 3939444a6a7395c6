"""Delimited text, as devices, apps and spreadsheets write it."""
