"""Whole runs: their results, result folders, batches and workers."""
