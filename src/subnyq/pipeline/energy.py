"""What a run cost: samples, work, and power modelled from the device profile."""

import numpy as np

from subnyq.arrays import Doubles, Indices
from subnyq.pipeline.recipe import Recipe
from subnyq.pipeline.stages.sensor import Sensor

RAW_BYTES_PER_VALUE = 2


class Costs:
    """The cost of one window at each level."""

    def __init__(self, recipe: Recipe, sensor: Sensor, multiply_adds: Indices | int) -> None:
        self._recipe = recipe
        self._always_on = sensor.duty(None)
        device, signal = recipe.device, recipe.signal
        self.reads = np.array([level.reads for level in sensor.levels])
        self.multiply_adds = np.broadcast_to(multiply_adds, self.reads.shape)
        self.shares: Doubles = self.reads / (signal.window * len(signal.channels))
        duties = map(sensor.duty, range(len(sensor.levels)))
        self.sensor_uw = np.array(
            [device.sensor_microwatts(each, signal.window_s) for each in duties]
        )
        microjoules = map(device.cpu_microjoules, self.reads, self.multiply_adds, strict=True)
        self.cpu_uw = device.sleep_uw + np.array(list(microjoules)) / signal.window_s

    def totals(self, windows: Indices, link_bytes: int) -> dict[str, float]:
        """Add up a run that sensed so many windows at each level. Totals of runs can be summed."""
        device, signal = self._recipe.device, self._recipe.signal
        sensed_s = float(windows.sum() * signal.window_s)
        values = float(windows.sum() * signal.window * len(signal.channels))
        sent = (
            windows.sum() * device.bytes_per_label if self._recipe.link.node_decides else link_bytes
        )
        always_on_uj = sensed_s * device.sensor_microwatts(self._always_on, signal.window_s)
        return {
            "windows": int(windows.sum()),
            "sensed_s": sensed_s,
            "values": values,
            "reads": int(windows @ self.reads),
            "multiply_adds": int(windows @ self.multiply_adds),
            "sensor_uj": float(windows @ self.sensor_uw * signal.window_s),
            "cpu_uj": float(windows @ self.cpu_uw * signal.window_s),
            "radio_uj": float(sent * device.microjoules_per_byte),
            "always_on_uj": always_on_uj,
            "raw_radio_uj": values * RAW_BYTES_PER_VALUE * device.microjoules_per_byte,
        }

    def rates(self, totals: dict[str, float]) -> dict[str, object]:
        """Turn totals into the figures that summaries and scores give."""
        parts = {
            part: totals[f"{part}_uj"] / totals["sensed_s"] for part in ("sensor", "cpu", "radio")
        }
        device, total_uw = self._recipe.device, sum(parts.values())
        streaming_uw = (totals["always_on_uj"] + totals["raw_radio_uj"]) / totals["sensed_s"]
        registers = device.motion.registers if self._always_on else ""
        return {
            "share_of_samples": totals["reads"] / totals["values"],
            "multiply_adds_per_window": totals["multiply_adds"] / totals["windows"],
            "modelled_energy": {
                **{f"{part}_uw": power for part, power in parts.items()},
                "total_uw": total_uw,
                "raw_streaming_uw": streaming_uw + device.sleep_uw,
                "sensor_saved": 1 - totals["sensor_uj"] / totals["always_on_uj"],
                "battery_days": device.battery_mwh * 1000 / total_uw / 24,
                **({"sensor_registers": registers} if registers else {}),
            },
        }
