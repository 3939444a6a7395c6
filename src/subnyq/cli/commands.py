"""The commands. Each imports what it needs when it runs, so that `--help` is quick."""

import logging
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import subnyq
from subnyq.cli import data as data_commands
from subnyq.cli import printing
from subnyq.cli.export import export
from subnyq.cli.options import (
    AsJson,
    Assignments,
    Channel,
    Data,
    Device,
    Int8,
    Level,
    ModelName,
    Rate,
    Reconstruct,
    Unit,
    parse_settings,
)
from subnyq.cli.scores import show_scores, show_validation
from subnyq.cli.service import review, send, serve
from subnyq.formatting import clock

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
app.add_typer(data_commands.app, name="data")


def _load(
    name: str, assignments: list[str] | None, device: Path | None, *, int8: bool = False
) -> subnyq.Model:
    model = subnyq.load(name).changed(parse_settings(assignments), device)
    if int8:
        from subnyq.integer import IntegerModel

        return IntegerModel(model)
    return model


@app.callback(invoke_without_command=True)
def overview(context: typer.Context) -> None:
    """Compressed sensing for wearables: sense less, decide early, reconstruct what matters."""
    if context.invoked_subcommand is None:
        typer.echo(context.get_help())


@app.command()
def demo(
    output: Annotated[Path, Option("--output", "-o", metavar="DIR")] = Path("subnyq-demo"),
) -> None:
    """Find an AF episode in a simulated ECG."""
    from subnyq.report.demo import AF_S, DURATION_S

    start, end, length = map(clock, (*AF_S, DURATION_S))
    printing.say(f"A simulated ECG, not a person's: {length} long, with AF from {start} to {end}.")
    result = subnyq.demo(output / "simulated")
    printing.show_summary("simulated", result.summary, output / "simulated")
    printing.show_episodes(result.episodes)
    printing.say(f"Open {output / 'simulated' / 'report.html'}")


@app.command()
def run(
    model: ModelName,
    inputs: Annotated[
        list[Path], Argument(metavar="INPUT...", help="Files or folders.", readable=False)
    ],
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="Gets a folder an input.")
    ],
    level: Level = None,
    reconstruct: Annotated[Reconstruct, Option(help="Which windows.")] = Reconstruct.flagged,
    no_report: Annotated[bool, Option("--no-report", help="Leave out report.html.")] = False,
    edf: Annotated[bool, Option("--edf", help="Also write each stretch as EDF+.")] = False,
    jobs: Annotated[int, Option(metavar="N", help="Local processes.")] = 1,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="A Dask cluster.")] = None,
    int8: Int8 = False,
    assignments: Assignments = None,
    device: Device = None,
    channel: Channel = None,
    rate: Rate = None,
    unit: Unit = None,
) -> None:
    """Label recordings, and reconstruct what is flagged."""
    logging.getLogger("distributed.client").disabled = True  # its tracebacks bury our error
    loaded = _load(model, assignments, device, int8=int8)
    with printing.progress_bars() as progress:
        items = subnyq.run(
            loaded,
            inputs,
            output,
            level=level,
            reconstruct=reconstruct.value,
            report=not no_report,
            edf=edf,
            jobs=jobs,
            scheduler=scheduler,
            channel=channel,
            rate=rate,
            unit=unit,
            progress=progress,
            on_item=printing.show_item,
            on_skipped=printing.show_skipped,
            on_wait=printing.note,
        )
    failed = sum(item.error is not None for item in items)
    if len(items) > 1:
        index = output / "index.html"
        printing.say(f"A batch of {len(items):,} recordings, of which {failed:,} failed: {index}")
    if failed:
        raise typer.Exit(1 if len(items) > 1 else 2)


@app.command()
def encode(
    model: ModelName,
    recording: Annotated[Path, Argument(metavar="RECORDING")],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE.snq")],
    level: Level = None,
    assignments: Assignments = None,
    device: Device = None,
    channel: Channel = None,
    rate: Rate = None,
    unit: Unit = None,
) -> None:
    """Run the whole loop, and record what the node sent."""
    loaded = _load(model, assignments, device)
    source = subnyq.read(recording, channel=channel, rate=rate, unit=unit)
    with printing.progress_bars() as progress:
        result = loaded.encode(source, output, level=level, progress=progress)
    printing.show_summary(str(recording), result.summary, output)


app.command()(serve)
app.command()(send)
app.command()(review)


@app.command()
def train(
    recipe: Annotated[str, Argument(metavar="RECIPE", help="A shipped recipe's name, or a path.")],
    data: Data,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The model to write.")],
    seed: Annotated[int, Option(help="One seed gives one model.")] = 0,
    parent: Annotated[
        str | None,
        Option("--from", metavar="MODEL", help="Go on from it. DATA may then be reviewed results."),
    ] = None,
    assignments: Assignments = None,
    device: Device = None,
    channel: Channel = None,
    rate: Rate = None,
    unit: Unit = None,
) -> None:
    """Fit a recipe to labelled recordings."""
    from subnyq.evaluation.cases import open_all
    from subnyq.io import atomic_file
    from subnyq.io.datasets.named import is_folder
    from subnyq.pipeline.archive import check_replaceable

    settings = parse_settings(assignments)
    reading = {"channel": channel, "rate": rate, "unit": unit}
    data_sets = [each if is_folder(each) else open_all(each, **reading)[0] for each in data]
    check_replaceable(output)
    # Opened first, so that a path that can't be written fails before the training and not after.
    with atomic_file(output) as scratch, printing.progress_bars() as progress:
        model = subnyq.train(
            recipe,
            data_sets,
            seed=seed,
            settings=settings,
            device=device,
            from_model=parent,
            progress=progress,
        )
        model.save(scratch)
    channels, labels = ", ".join(model.recipe.signal.channels), ", ".join(model.classes)
    printing.say(f"Wrote {output}, which reads {channels} and tells apart {labels}")
    show_validation(model.describe())


@app.command()
def evaluate(
    model: ModelName,
    data: Data,
    level: Level = None,
    as_json: AsJson = False,
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Also write a page.")] = None,
    int8: Int8 = False,
    assignments: Assignments = None,
    device: Device = None,
    channel: Channel = None,
    rate: Rate = None,
    unit: Unit = None,
) -> None:
    """Score a model on subjects that it has never seen."""
    from subnyq.evaluation.cases import open_all

    loaded = _load(model, assignments, device, int8=int8)
    data_sets = open_all(data, channel=channel, rate=rate, unit=unit)
    if report and report.suffix.lower() not in (".html", ".htm"):
        raise subnyq.SubnyqError(f"{report}: a report's name must end in .html")
    with printing.progress_bars() as progress:
        sweep = True if report else None
        scores = subnyq.evaluate(loaded, data_sets, level=level, sweep=sweep, progress=progress)
    (printing.show_json if as_json else show_scores)(scores)
    if report:
        subnyq.report_scores(report, loaded, data_sets, scores)


app.command()(export)


@app.command()
def info(
    file: Annotated[str, Argument(metavar="FILE", help="A recording, a stream or a model.")],
    as_json: AsJson = False,
    channel: Channel = None,
    rate: Rate = None,
    unit: Unit = None,
) -> None:
    """Describe a file."""
    facts = subnyq.info(file, channel=channel, rate=rate, unit=unit)
    if as_json:
        printing.show_json(facts)
        return
    apart = "recipe", "validation", "continued_from"
    printing.show_facts({key: facts[key] for key in facts if key not in apart})
    if "validation" in facts:
        show_validation(facts)
