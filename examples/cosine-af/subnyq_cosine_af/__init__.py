"""A subnyq plug-in: a sensor from your own matrix, and a scikit-learn classifier."""
