"""The experiments on multiplications, counted from the fitted matrices and the steps taken."""

import numpy as np

from papers.tscar import published
from papers.tscar.data import AF
from papers.tscar.methods import Method, dictionary_decoder

MOST_STEPS = 200


def against_af_share(contest):
    """Thousands a window, as the paper counts: only true AF windows are reconstructed."""
    shares = np.linspace(0, 1, 11)
    return {
        name: {f"{100 * share:.0f}": _total(method, share) / 1000 for share in shares}
        for name, method in contest.methods.items()
        if method.decoder
    }


def at_a_tenth(method):
    """Thousands a window, at 10% AF."""
    return (
        _total(method, 0.1) / 1000 if method.decoder else method.classifier.multiplications / 1000
    )


def savings(contest):
    """Each rival's multiplications over TS-CAR's, at 10 to 50% AF."""
    test, ours = contest.split.test, contest.methods["TS-CAR"]
    shares = np.array(published.AF_SHARES)

    def flagged(method):
        """A gateway reconstructs what its classifier calls AF, right or wrong."""
        called = method.classifier.run(test) == AF
        return shares * called[test.af].mean() + (1 - shares) * called[~test.af].mean()

    steps, cold = _cold_match(contest)
    table = {}
    for name in (*published.SAVING, "CL-TDDL + REC"):
        rival = contest.methods[name]
        table[name] = {
            "Paper": published.SAVING.get(name, ""),
            "As the paper counts": _ratio(rival, shares, ours, shares),
            "Decoding what is flagged": _ratio(rival, flagged(rival), ours, flagged(ours)),
        }
        if name.endswith("REC"):
            matched = _ratio(Method(rival.classifier, cold), shares, ours, shares)
            table[name][f"At equal PRD: {steps} cold steps"] = matched
    return table


def _cold_match(contest):
    """Find the fewest cold steps that reach the PRD of the paper's 25 warm ones."""
    test = contest.split.test
    target = test.prd(contest.methods["TS-CAR"].decoder.run(test))
    for steps in range(1, MOST_STEPS):
        cold = dictionary_decoder(contest.published, steps, warm=False)
        if test.prd(cold.run(test)) <= target:
            return steps, cold
    raise RuntimeError(f"{MOST_STEPS} cold steps don't reach the warm start's PRD of {target:.2f}")


def _total(method, decoded_share):
    return method.classifier.multiplications + decoded_share * method.decoder.multiplications


def _ratio(rival, rivals_shares, ours, our_shares):
    return _total(rival, rivals_shares).mean() / _total(ours, our_shares).mean()
