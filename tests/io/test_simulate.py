import numpy as np
import pytest

from subnyq.errors import SubnyqError
from subnyq.io import Span, simulate_ecg


def test_one_seed_gives_one_recording_and_another_seed_another():
    first, again, other = (simulate_ecg(10, seed=seed).digest() for seed in (1, 1, 2))
    assert first == again != other


def test_the_rhythms_tile_the_recording():
    assert simulate_ecg(60, af=[(50, 70), (0, 10), (10, 20)]).annotations() == (
        Span(0, 20, "AF"),
        Span(20, 50, "non-AF"),
        Span(50, 60, "AF"),
    )


@pytest.mark.parametrize("rate_hz", [128, 130.02, 1000])
def test_beats_are_annotated_on_their_r_peaks(rate_hz):
    recording = simulate_ecg(30, af=[(10, 20)], rate_hz=rate_hz)
    signal = recording.samples([0], rate_hz)[:, 0]
    assert signal[np.rint(recording.beats() * rate_hz).astype(int)].min() > 0.7 * signal.max()


@pytest.mark.parametrize("seed", range(4))
def test_af_is_irregular_and_has_no_p_waves(seed):
    def irregularity_and_p_wave(af):
        recording = simulate_ecg(120, af=af, seed=seed)
        peaks = np.rint(recording.beats() * 360).astype(int)
        intervals = np.diff(peaks)
        clear_of_t_waves = peaks[1:][intervals > 0.6 * 360]
        before = recording.samples([0], 360)[clear_of_t_waves[:, None] + np.arange(-75, -25), 0]
        return np.abs(np.diff(intervals)).mean() / intervals.mean(), np.ptp(before.mean(axis=0))

    sinus, af = irregularity_and_p_wave([]), irregularity_and_p_wave([(0, 120)])
    assert sinus[0] < 0.05 < 0.18 < af[0]
    assert af[1] < sinus[1] / 3


@pytest.mark.parametrize("af", [[(5, 2)], [(-1, 2)], [(11, 12)], [(1, 5), (4, 6)]])
def test_episodes_that_cannot_be_placed_are_refused(af):
    with pytest.raises(SubnyqError, match="cannot place AF"):
        simulate_ecg(10, af=af)
