"""PhysioNet's WFDB records and annotations, in and out."""
