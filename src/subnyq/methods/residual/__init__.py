"""The decoder of ecg-af: a network that adds what the coarse estimate lacks."""
