"""What all methods share in training: the corpus, the loop, calibration and augmentation."""

from subnyq.training.job import Job
from subnyq.training.tracks import Track, labelled_windows, tile

__all__ = ["Job", "Track", "labelled_windows", "tile"]
