"""Small stages whose results are plain to see, and a way to install them as a plug-in."""

import sys
from contextlib import contextmanager
from importlib import invalidate_caches
from typing import ClassVar

import numpy as np

from subnyq.pipeline.stages import (
    Classifier,
    ClassifierSettings,
    Decisions,
    Decoder,
    DecoderSettings,
    Outputs,
    SamplingSensor,
    SensorSettings,
    registry,
)

KINDS = {
    "sensors": {"all": "toy_plugin:AllSettings"},
    "classifiers": {"spikes": "toy_plugin:SpikesSettings"},
    "decoders": {"copy": "toy_plugin:CopySettings"},
}
RECIPE = {
    "name": "toy",
    "signal": {"rate_hz": 50, "window": 32, "channels": {"ECG": "mV"}},
    "labels": {"flagged": ["AF"], "cover": 0.5},
    "sensor": {"kind": "all"},
    "classifier": {"kind": "spikes"},
    "controller": {"kind": "fixed"},
    "decoder": {"kind": "copy"},
}
TEXTS = ["=1+1", 'a "b", c', "two\nlines", "carriage\rreturn", "µ"]


def write_metadata(folder, package, kinds):
    metadata = folder / f"{package}-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(
        "".join(
            f"[subnyq.{group}]\n" + "".join(f"{kind} = {own[kind]}\n" for kind in own)
            for group, own in kinds.items()
        )
    )


@contextmanager
def installed(folder, **packages):
    """Put a folder on the path, with these packages' kinds."""
    for package, kinds in packages.items():
        write_metadata(folder, package, kinds)
    sys.path.insert(0, str(folder))
    invalidate_caches()
    registry.refresh()
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        registry.refresh()


class AllSettings(SensorSettings):
    def build(self, signal, weights) -> SamplingSensor:
        return SamplingSensor(signal, ["all"], [np.ones((1, signal.window), bool)])


class SpikesSettings(ClassifierSettings):
    needs: ClassVar = {"sensor": SamplingSensor}

    def build(self, sensor, weights):
        return Spikes(sensor.signal)


class Spikes(Classifier):
    """A window whose median is over 0.25 mV has the first label. A sample over 1 mV is a beat."""

    past, future = 2, 3
    columns: ClassVar = {"median_v": np.nan, "remark": ""}
    events: ClassVar = {"beats": ("time_s", "size_mv"), "runs": ("start_s", "end_s", "kind")}

    def __init__(self, signal):
        self.signal = signal

    def classify(self, measurements, memory=None):
        own, signal = measurements[self.past : -self.future], self.signal
        millivolts = own.values * own.readable[:, None] * signal.resolution
        medians = np.median(millivolts, axis=1)
        high, beats = medians > 0.25, np.flatnonzero(millivolts > 1)
        remarks = np.array(TEXTS)[own.values[:, 0] % len(TEXTS)]
        starts_s = np.flatnonzero(high) * signal.window_s
        columns = {
            "median_v": np.where(own.readable, medians / 1000, np.nan),
            "remark": np.where(own.readable, remarks, ""),
        }
        events = {
            "beats": {"time_s": beats / signal.rate_hz, "size_mv": millivolts.ravel()[beats]},
            "runs": {
                "start_s": starts_s,
                "end_s": starts_s + signal.window_s,
                "kind": ["AF"] * len(starts_s),
            },
        }
        return Decisions(np.c_[high, ~high].astype(np.float32), outputs=Outputs(columns, events))


class CopySettings(DecoderSettings):
    def build(self, sensor, weights):
        return Copy(sensor.signal)


class Copy(Decoder):
    context = 1
    columns: ClassVar = {"peak_mv": np.nan}
    events: ClassVar = {"peaks": ("time_s", "text")}

    def __init__(self, signal):
        self.signal = signal

    def decode(self, measurements, codes):
        return (measurements.values[1:-1] * self.signal.resolution).astype(np.float32)

    def describe(self, waveforms):
        places = np.arange(len(waveforms)) * self.signal.window + waveforms.argmax(axis=1)
        peaks = {"time_s": places / self.signal.rate_hz, "text": ["@peak"] * len(places)}
        return Outputs({"peak_mv": waveforms.max(axis=1)}, {"peaks": peaks})
