"""Two-stage classification-aided reconstruction (TS-CAR)."""
