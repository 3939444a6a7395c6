"""Recordings in and out: readers, resampling, manifests, named data sets and a simulator."""

from subnyq.io.channels import Channel
from subnyq.io.datasets.dataset import DataSet, Entry
from subnyq.io.datasets.named import open_data
from subnyq.io.discovery import find_recordings
from subnyq.io.edf.writer import write_edf
from subnyq.io.files import atomic_file, atomic_folder
from subnyq.io.leads import choose_lead
from subnyq.io.readers import read
from subnyq.io.recording import Recording
from subnyq.io.resample import Resampler
from subnyq.io.simulate import simulate_ecg
from subnyq.io.spans import Span
from subnyq.io.wfdb.writer import WaveformWriter, write_wfdb

__all__ = [
    "Channel",
    "DataSet",
    "Entry",
    "Recording",
    "Resampler",
    "Span",
    "WaveformWriter",
    "atomic_file",
    "atomic_folder",
    "choose_lead",
    "find_recordings",
    "open_data",
    "read",
    "simulate_ecg",
    "write_edf",
    "write_wfdb",
]
