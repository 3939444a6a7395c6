"""Decoders turn measurements back into waveforms."""
