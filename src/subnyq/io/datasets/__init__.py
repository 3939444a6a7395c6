"""Recordings with subjects and labels: manifests and named data sets."""
