"""What all methods share in training: the corpus, the loop, calibration and augmentation."""
