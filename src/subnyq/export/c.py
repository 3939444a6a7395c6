"""Writes a model as a C99 library."""

from fractions import Fraction
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

from subnyq.errors import SubnyqError
from subnyq.export import toolchain
from subnyq.export.c_syntax import identifier
from subnyq.export.folder import ExportFolder
from subnyq.export.merit import warning_for
from subnyq.export.rendering import with_templates
from subnyq.export.schedule import Schedule
from subnyq.integer import IntegerModel, arithmetic, layers, samples
from subnyq.integer.scripts import NodeAction, node_trial, trial_readings
from subnyq.link import coder, frames
from subnyq.pipeline import measurements
from subnyq.pipeline.settings import EpisodeSettings
from subnyq.pipeline.stages import CForm
from subnyq.pipeline.stages.registry import kinds_where
from subnyq.results.model import Model

STAGES = ("sensor", "classifier", "controller")
SHARED = ("internal.h", "self_test.c", "vectors.h")
NETWORK = ("kernels.h", "weights.h", "network.c", "decision.c")
EXAMPLES = ("main.c", "qemu_start.c", "CMakeLists.txt", "library.json")
ZEPHYR = ("zephyr/module.yml", "zephyr/Kconfig", "zephyr/CMakeLists.txt")

MOST_KEPT_BYTES = 2 << 20
"""Half the RAM of the emulated board."""

CONSTANTS = {
    "arithmetic": arithmetic,
    "frames": frames,
    "layers": layers,
    "measurements": measurements,
    "row_coder": coder,
    "samples": samples,
}
"""The modules from which the templates take their constants, so that each is stated once."""


class Library:
    """The C forms of a model's stages. Every file and public name starts with `snq_` and `name`."""

    def __init__(self, model: Model, name: str | None = None) -> None:
        self.name = f"snq_{identifier(name or model.recipe.name).lower()}"
        self.classifies = hasattr(model.recipe.classifier, "c_form")
        """If not, the library is a node that leaves every decision to its gateway."""
        self.model = IntegerModel(model) if self.classifies else model
        self._forms = {"sensor": self._form("sensor")}
        if self.classifies or "node" not in self._forms["sensor"].parts:
            self._forms["classifier"] = self._form("classifier")
        self._forms["controller"] = self._form("controller")
        has_rule = any(form.has_episode_rule for form in self._forms.values())
        if self.classifies and not has_rule and model.recipe.episodes != EpisodeSettings():
            raise SubnyqError(
                f"the C of a {model.recipe.classifier.kind} classifier has no operating point; "
                "leave episodes.* at their defaults"
            )
        self.parts: dict[str, list[str]] = {}
        self.files = {f"{self.name}.h": "c/library.h"}
        """Each file, with its template."""
        self.files |= {
            f"{self.name}_{each}": f"c/{each}" for each in SHARED + NETWORK * self.classifies
        }
        for stage, form in self._forms.items():
            self.files |= {f"{self.name}_{each}": f"{stage}/{each}" for each in form.files}
            for part, stems in form.parts.items():
                self.parts[part] = [f"{self.name}_{stem}.c" for stem in stems]
        self.sources = sorted(file for file in self.files if file.endswith(".c"))
        self.files |= {each: f"c/{each}" for each in (*EXAMPLES, *ZEPHYR)}
        switch = self._forms.get("classifier", CForm()).switch
        self.switch = switch and f"{self.name.upper()}_{switch}"
        self.flags = [f"-D{self.switch}"] * bool(switch)
        """What a compiler needs to build all of it."""

    def _form(self, stage: str) -> CForm:
        if not hasattr(settings := self.model.recipe.stages[stage], "c_form"):
            able = kinds_where(stage, lambda other: hasattr(other, "c_form"))
            raise SubnyqError(
                f"the {settings.kind} {stage} has no integer form, so it can't become C; "
                f"train with a {stage} of kind {' or '.join(able)}"
            )
        form: CForm = settings.c_form(self.model)
        return form

    def _classifying(self) -> dict[str, Any]:
        """Give the templates the network, or else a self-test of the node alone."""
        if isinstance(model := self.model, IntegerModel):
            network = model.network
            return {
                "classifier": model.classifier,
                "network": network,
                "schedule": Schedule(network),
            }
        vectors = node_trial(model, trial_readings(model.recipe.signal.window))
        return {"network": None, "actions": list(NodeAction), "vectors": vectors}

    def write(self, folder: Path) -> None:
        model = self.model
        context: dict[str, Any] = {
            **CONSTANTS,
            "name": self.name,
            "NAME": self.name.upper(),
            "switch": self.switch,
            "version": version("subnyq"),
            "stages": STAGES,
            "parts": self.parts,
            "sources": self.sources,
            "model": model,
            "signal": model.recipe.signal,
            "link": model.recipe.link,
            "sample_us": Fraction(1e6 / model.recipe.signal.rate_hz).limit_denominator(10_000),
            "controller": model.controller(),
            **self._classifying(),
            **{key: value for form in self._forms.values() for key, value in form.context.items()},
        }
        link = model.recipe.link
        kept_bytes = context.get("window_bytes", 0) * (link.keep + link.report_every)
        if kept_bytes > MOST_KEPT_BYTES:
            raise SubnyqError(
                f"link.keep = {link.keep} needs {kept_bytes:,} bytes of RAM, and the limit is "
                f"{MOST_KEPT_BYTES:,}; lower it"
            )
        folders = {stage: form.templates for stage, form in self._forms.items() if form.templates}
        templates = with_templates(folders)
        for file, template in self.files.items():
            text = templates.get_template(f"{template}.j2").render(context)
            (folder / file).parent.mkdir(exist_ok=True)
            (folder / file).write_text(text, "ascii", newline="\n")


def to_c(model: Model, folder: str | PathLike[str], *, name: str | None = None) -> dict[str, Any]:
    """Write the library, and check it with the compilers that are present.

    Give a `name` to link two models that were trained from one recipe.
    """
    library = Library(model, name)
    target = ExportFolder(folder, library.name, (*EXAMPLES, "zephyr"))
    with target.writing() as scratch:
        library.write(scratch)
        facts = {
            "header": f"{library.name}.h",
            "self-test": toolchain.self_test(scratch, [*library.flags, *library.sources]),
            **{
                part: toolchain.describe_size(scratch, library.name, part, sources, library.flags)
                for part, sources in library.parts.items()
            },
            **({"to build the classifier": f"define {library.switch}"} if library.switch else {}),
        }
    if library.classifies:
        facts["int8 validation"] = _describe_scores(model.card.validation.get("int8"))
    else:
        facts["classifier"] = "none in C; this node sends its measurements to a gateway"
    return facts | target.facts | warning_for(model)


def _describe_scores(scores: dict[str, Any] | None) -> str:
    if not scores:
        return "not in the model; training anew gives it"
    texts = []
    for unit in ("windows", "records"):
        if own := scores.get(unit):
            f1 = f", F1 {own['f1']:.3f}" if own.get("sensitivity") is not None else ""
            texts.append(f"accuracy {own['accuracy']:.1%}{f1} on {own['count']:,} {unit}")
    level = f", at level {scores['level']}" if scores["level"] else ""
    return f"{'; '.join(texts)}{level}, as trained"
