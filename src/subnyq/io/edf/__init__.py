"""EDF, EDF+ and BDF files, in and out."""
