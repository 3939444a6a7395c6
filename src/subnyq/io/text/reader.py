"""Text files and folders of them, as sources of recordings."""

from collections.abc import Iterator, Sequence

from subnyq.arrays import Floats
from subnyq.io.channels import Channel
from subnyq.io.limits import check_size
from subnyq.io.source import Unlabelled, stretches
from subnyq.io.text.sensor_rows import AlignedTrack
from subnyq.io.text.table import Table, stem

__all__ = ["TEXT_SUFFIXES", "Table", "TextSource", "stem"]

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".gz")


class TextSource(Unlabelled):
    """One table, or several on one time axis, with each sensor at its own rate."""

    def __init__(self, tables: Sequence[Table], notes: Sequence[str] = ()) -> None:
        earliest = min(tables, key=lambda table: table.first_s)
        end_s = max(table.last_s for table in tables)
        self._places: list[tuple[AlignedTrack, int]] = []
        for table in tables:
            places: dict[int, tuple[AlignedTrack, int]] = {}
            for track in table.tracks:
                aligned = AlignedTrack(track, earliest.first_s, end_s)
                places |= {signal: (aligned, column) for column, signal in enumerate(track.signals)}
            self._places += [places[signal] for signal in sorted(places)]
        signals = [signal for table in tables for signal in table.signals.values()]
        self.channels = tuple(
            Channel(name, unit, track.rate_hz)
            for (name, unit), (track, _) in zip(signals, self._places, strict=True)
        )
        self.duration_s = max(track.length / track.rate_hz for track, _ in self._places)
        self.start = earliest.start
        self.files = tuple(table.path for table in tables)
        self.notes = (*notes, *dict.fromkeys(note for table in tables for note in table.notes))
        check_size(len(self.channels), self.duration_s, earliest.path)

    def chunks(self, channels: Sequence[int], seconds: float) -> Iterator[list[Floats]]:
        places = [self._places[channel] for channel in channels]
        for start_s, end_s in stretches(self.duration_s, seconds):
            blocks = {
                track: track.read(round(start_s * track.rate_hz), round(end_s * track.rate_hz))
                for track in {track for track, _ in places}
            }
            yield [blocks[track][:, column] for track, column in places]
