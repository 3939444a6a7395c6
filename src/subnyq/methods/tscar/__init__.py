"""Two-stage classification-aided reconstruction: its sensor, classifier and decoder."""
