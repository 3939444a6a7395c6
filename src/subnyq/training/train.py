"""The one training entry."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Any

from subnyq.errors import SubnyqError, naming
from subnyq.evaluation.cases import Data, open_all, read_cases
from subnyq.evaluation.evaluate import score
from subnyq.evaluation.splits import Sides, join_twins
from subnyq.integer.model import score_int8
from subnyq.io import Channel, DataSet
from subnyq.io.datasets.named import is_folder
from subnyq.io.files import is_file
from subnyq.io.spans import UNKNOWN
from subnyq.pipeline.device import full_duty
from subnyq.pipeline.gateway import Reconstruct
from subnyq.pipeline.model import Card
from subnyq.pipeline.recipe import Recipe, read_recipe
from subnyq.progress import Progress, no_progress
from subnyq.results.model import Model, load
from subnyq.training.continuing import continue_from
from subnyq.training.contracts import check_stages, with_plain_weights
from subnyq.training.corpus import Corpus, Trainer
from subnyq.training.tracks import room_for


def train(
    recipe: Recipe | str | Path,
    data: Data | Iterable[Data],
    *,
    seed: int = 0,
    settings: Mapping[str, object] | None = None,
    device: str | Path | None = None,
    from_model: Model | str | Path | None = None,
    progress: Progress = no_progress,
) -> Model:
    """Fit a recipe on the rows marked `train`, and score it on subjects held out from them.

    `settings` overrides the recipe by dotted keys. One seed gives one model. With `from_model`,
    only the classifier learns, nobody is held out, and `data` may also be reviewed result folders.
    """
    recipe = recipe if isinstance(recipe, Recipe) else read_recipe(recipe)
    recipe = recipe.on_device(device).changed(settings or {})
    if seed < 0:
        raise SubnyqError(f"the seed is {seed}; give 0 or more")
    trainers = find_trainers(recipe)
    given = [data] if isinstance(data, str | Path | DataSet) else list(data)
    folders = [Path(each) for each in given if not isinstance(each, DataSet) and is_folder(each)]
    if from_model is not None and given:
        parent = from_model if isinstance(from_model, Model) else load(from_model)
        others = [each for each in given if isinstance(each, DataSet) or not is_folder(each)]
        return continue_from(
            parent, recipe, open_all(others) if others else [], folders, seed, progress
        )
    for key, file in recipe.files.items():
        if not is_file(file):
            raise SubnyqError(f"{file}: no such file; correct {key}")
    data_sets, rules = open_all(given), recipe.labels
    if recipe.classifier.learns_unknown:  # however the data spells it
        rules = rules.model_copy(update={"merged": {UNKNOWN: (UNKNOWN,)} | (rules.merged or {})})
    cases, channels, room = [], [], 0
    without_signal = []
    records: dict[str, list[str]] = {each.name: [] for each in data_sets if each.may_be_part}
    for case, recording in read_cases(data_sets, "train", recipe.labels.notes):
        if case.spans and case.data in records:
            records[case.data].append(recording.name)
        if case.spans and not recording.channels:
            without_signal.append(replace(case, source=recording))
        elif case.spans:
            cases.append(replace(case.merged(rules), digest=recording.digest()))
            if any(span.label != recipe.labels.noise for span in case.spans):
                channels.append(recording.channels)
                room += room_for(recording, recipe)
    cases = join_twins(cases)
    with naming(", ".join(data_set.name for data_set in data_sets)):
        recipe = _with_channels_of(recipe, channels)
        always_on = full_duty(recipe.signal)
        recipe.device.sensor_microwatts(always_on, recipe.signal.window_s)  # fail before the fit
        corpus = Corpus(recipe, cases, room, seed, progress, without_signal)
    card = Card(
        seed=seed,
        data={data_set.name: data_set.credit for data_set in data_sets},
        records={name: own for name, own in records.items() if own},
        seen=sorted({case.digest for case in cases}),
    )
    weights = corpus.fit(trainers)
    # What the files held is now in the weights, and their folders are nobody's business.
    recipe = recipe.changed({key: file.name for key, file in recipe.files.items()})
    model = Model(recipe, corpus.classes, weights, card)
    check_stages(model, corpus.validation)
    card.validation = _validate(model, corpus.sides, progress)
    if recipe.training.controller_sees_all and corpus.sides.scoring and "controller" in trainers:
        # What a goal costs differs much between people, so it is measured on as many as can be.
        job = corpus.job("controller", weights, sees_all=False)
        weights |= trainers["controller"](replace(job, validation=corpus.held_out))
    if recipe.training.classifier_sees_all and hasattr(recipe.classifier, "extend"):
        own: Any = recipe.classifier
        extend = with_plain_weights(own.extend, f"the {own.kind} classifier")
        weights |= extend(corpus.job("classifier", weights, sees_all=True))
        card.validation["learned_from_since"] = True
    return Model(recipe, corpus.classes, weights, card)


def _validate(model: Model, sides: Sides, progress: Progress) -> dict[str, Any]:
    """Score the model on data that neither taught it nor chose a setting."""
    # A decoder that has seen the held-out subjects can't be scored on them.
    reconstruct: Reconstruct = "none" if model.recipe.training.decoder_sees_all else "flagged"
    cases = sides.scoring or sides.tuning
    scores = score(model, cases, reconstruct=reconstruct, progress=progress)
    # A model file names nobody.
    accuracies = [own["windows"]["accuracy"] for own in scores.pop("by_subject").values()]
    if known := [each for each in accuracies if each is not None]:
        scores["spread"] = {"lowest": min(known), "median": median(known), "highest": max(known)}
    scores["same_person"], scores["chose_no_setting"] = sides.same_person, bool(sides.scoring)
    if int8 := score_int8(model, cases):
        scores["int8"] = int8
    return scores


def find_trainers(recipe: Recipe) -> dict[str, Trainer]:
    for stage, settings in recipe.stages.items():
        if absent := [module for module in settings.trains_with if not find_spec(module)]:
            extra = ', or in the subnyq checkout, run: pip install ".[train]"'
            raise SubnyqError(
                f"training a {settings.kind} {stage} needs {absent[0]}; install it"
                + extra * (absent[0] == "torch")
            )
    return {
        stage: with_plain_weights(own.fit, f"the {own.kind} {stage}")
        for stage, own in recipe.stages.items()
        if hasattr(own, "fit")
    }


def _with_channels_of(recipe: Recipe, recordings: Sequence[Sequence[Channel]]) -> Recipe:
    """Drop optional channels that some recording lacks. A recipe with none takes the data's."""
    signal = recipe.signal
    common = {channel.name: channel.unit for own in recordings[:1] for channel in own}
    for own in recordings:
        names = {channel.name for channel in own}
        common = {name: unit for name, unit in common.items() if name in names}
    if not signal.channels and not common:
        raise SubnyqError("the recordings have no channel name in common; name them alike")
    channels = {
        name: unit
        for name, unit in (signal.channels or common).items()
        if name in common or name not in signal.optional
    }
    return recipe.changed({"signal.channels": channels})
