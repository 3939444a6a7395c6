"""Sensors turn windows of samples into integer measurements, at one of several levels."""
