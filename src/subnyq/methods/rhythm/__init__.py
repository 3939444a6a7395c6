"""The classifier of ecg-af: a convolutional network over half a minute of the coarse estimate."""
