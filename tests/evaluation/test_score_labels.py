"""Another classifier's labels are scored by the same rules as a model's."""

import numpy as np
import pytest
from support import ecg

from subnyq import Recording, SubnyqError
from subnyq.evaluation import Case, prd, score, score_labels
from subnyq.io import Span

SPANS = Span(0, 100, "non-AF"), Span(100, 200, "AF"), Span(200, 300, "flutter")


def case(spans=SPANS, label=None):
    return Case("made", "ann", Recording.from_array(ecg(), rate_hz=256, unit="mV"), spans, label)


def test_a_models_own_labels_get_its_scores_less_cost_and_prd(ecg_af):
    cases = [case(), case((Span(0, 300, "AF"),), "AF")]
    own = score(ecg_af, cases)
    scores = score_labels(ecg_af, cases, [ecg_af.run(each.open()).windows.label for each in cases])
    assert own.keys() - scores.keys() == {"cost", "prd", "by_subject", "curve", "events"}
    assert scores == {key: own[key] for key in scores}


def test_unreadable_is_a_miss_that_does_not_split_an_episode_and_flutter_stands_apart(ecg_af):
    labels = np.repeat(["non-AF", "AF", "unreadable", "AF"], [100, 40, 10, 150])
    scores = score_labels(ecg_af, [case()], [labels])
    assert (scores["windows"]["sensitivity"], scores["windows"]["specificity"]) == (0.9, 1)
    assert scores["episodes"]["called"] == 1
    assert scores["unscored"] == {"flutter": {"AF": 100}}


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([], "0 lists of labels came with 1 cases"),
        ([["AF"] * 299], "ann: the labels have shape .299,.; give one for each 1 s window, 300"),
        ([[1] * 300], "ann: 1 is no label of the model; use AF, non-AF, unreadable"),
    ],
)
def test_labels_that_do_not_fit_are_refused(ecg_af, labels, message):
    with pytest.raises(SubnyqError, match=message):
        score_labels(ecg_af, [case()], labels)


def test_a_case_gives_the_models_lead_at_its_rate(ecg_af):
    leads = np.column_stack([np.zeros(5120), ecg().ravel()[:5120]])
    source = Recording.from_array(leads, rate_hz=512, unit="mV", channels=["V1", "II"])
    samples = Case("made", "ann", source, ()).samples(ecg_af.recipe)
    assert np.array_equal(samples, source.samples([1], 256))


def test_leaving_the_mean_in_lowers_prd():
    original = np.array([[3.0, 4.0]], np.float32)
    off = original + np.float32([0, 0.5])
    assert prd(original, off, remove_mean=False) == pytest.approx([10])
    assert prd(original, off) == pytest.approx([50 * 2**0.5])
