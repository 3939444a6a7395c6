"""The experiments on accuracy and PRD. Each returns a table."""

import numpy as np

import subnyq
from papers.tscar import cost, published
from papers.tscar.contest import AS_PUBLISHED, RESIDUAL_LEARNERS, scores, two_stages
from papers.tscar.data import Sensed
from papers.tscar.methods import Method, Step, context_multiplications, dictionary_decoder
from subnyq.evaluation import load_cases, score

AT_RANDOM, BY_SUBJECT = "at random", "by subject"
COST = "Thousand multiplications at 10% AF"
STEPS = 0, 5, 10, 15, 20, 25, 30, 40, 50, 60, 80, 100


def comparison(contests):
    table = {}
    for name in contests[AT_RANDOM].methods:
        by_split = {
            split: scores(contest.methods[name], contest.split.test)
            for split, contest in contests.items()
        }
        table[name] = {}
        for measure, papers in (("Accuracy", published.ACCURACY), ("PRD", published.PRD)):
            table[name][f"{measure}, paper"] = papers.get(name, "")
            for split, own in by_split.items():
                table[name][f"{measure}, {split}"] = own.get(measure, "")
        table[name][COST] = cost.at_a_tenth(contests[AT_RANDOM].methods[name])
    model, effort = subnyq.load("tscar-af"), contests[BY_SUBJECT].effort
    decoder = dictionary_decoder(model, model.recipe.decoder.steps, warm=True)
    counted = cost.at_a_tenth(Method(Step(None, context_multiplications(model)), decoder))
    return table | {
        "tscar-af": _shipped(model, effort) | {COST: counted},
        "ecg-af": _shipped(subnyq.load("ecg-af"), effort),
    }


def _shipped(model, effort):
    """It needs whole recordings, and has seen the training subjects, so it has one split only."""
    cases = load_cases("mitdb", "test")
    scored = score(model, cases[:: effort.thinning], level=128)
    # The other methods' test windows are half AF, so their accuracy is this same mean.
    balanced = (scored["windows"]["sensitivity"] + scored["windows"]["specificity"]) / 2
    return {f"Accuracy, {BY_SUBJECT}": 100 * balanced, f"PRD, {BY_SUBJECT}": scored["prd"]["mean"]}


def chosen_settings(contests):
    return {
        name: {split: str(contest.chosen[name]) for split, contest in contests.items()}
        for name in contests[AT_RANDOM].chosen
    }


def against_atoms(contest):
    """Return the tables of accuracy and of PRD. The rivals keep their tuned settings."""
    accuracy, prd = {}, {}
    for atoms in contest.effort.atoms:
        sized = AS_PUBLISHED | {"classifier.atoms": atoms, "decoder.atoms": atoms}
        methods = {"TS-CAR": two_stages(contest.fit_tscar(sized))}
        for name, fit in RESIDUAL_LEARNERS.items():
            methods[name] = fit(contest.split.train, contest.chosen[name], atoms, contest.effort)
        for name, method in methods.items():
            own = scores(method, contest.split.test)
            accuracy.setdefault(name, {})[str(atoms)] = own["Accuracy"]
            prd.setdefault(name, {})[str(atoms)] = own["PRD"]
    return accuracy, prd


def against_steps(contest):
    test = contest.split.test
    return {
        name: {
            str(steps): test.prd(dictionary_decoder(model, steps, warm=warm).run(test))
            for steps in STEPS
        }
        for name, model, warm in (
            ("Cold (REC)", contest.published, False),
            ("Warm (CAR)", contest.published, True),
            ("Warm, the tscar recipe", contest.recipe, True),
        )
    }


def over_matrices(contest):
    """Keep the dictionaries, which were learned on whole signals, and redraw the sensor."""
    model, rows = contest.published, []
    for seed in range(1, contest.effort.matrices + 1):
        signs = model.weights["sensor"]["signs"].copy()
        signs[1:] = np.random.default_rng(seed).choice([-1, 1], signs[1:].shape)  # row 0 sums
        weights = {**model.weights, "sensor": {"signs": signs}}
        redrawn = subnyq.Model(model.recipe, model.classes, weights)
        test = Sensed(redrawn.sensor, *contest.sides.test)
        cold = dictionary_decoder(redrawn, published.COLD_STEPS, warm=False)
        method = two_stages(redrawn)
        with_offset = test.prd_with_offset(method.decoder.run(test))
        rows.append([*scores(method, test).values(), test.prd(cold.run(test)), with_offset])
    names = "Accuracy", "PRD, 25 warm steps", "PRD, 40 cold steps", "Warm PRD, the paper's formula"
    return {
        name: {
            "Mean": each.mean(),
            "Deviation": each.std(),
            "Least": each.min(),
            "Most": each.max(),
        }
        for name, each in zip(names, np.transpose(rows), strict=True)
    }
