"""`subnyq serve`, `send` and `review`: the commands of the `service` extra."""

import signal
import webbrowser
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Thread
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import subnyq
from subnyq.cli import printing
from subnyq.cli.options import Assignments, Channel, Device, ModelName, Rate, Unit, parse_settings
from subnyq.formatting import clock

if TYPE_CHECKING:
    from subnyq.service.access import Addresses

Broker = Annotated[
    str | None, Option(metavar="URL", help="mqtt[s]://HOST:PORT. By default, the service's own.")
]
Prefix = Annotated[str, Option(metavar="TOPIC", help="What the service's topics start with.")]
Insecure = Annotated[bool, Option("--insecure", help="Go beyond loopback without TLS.")]
AllowHost = Annotated[
    list[str] | None, Option(metavar="NAME", help="Another name that the page is reached by.")
]


def serve(
    model: ModelName,
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="Gets a folder a node.")],
    broker: Broker = None,
    http: Annotated[str | None, Option(metavar="HOST:PORT", help="For the ward page.")] = None,
    prefix: Prefix = "subnyq",
    max_nodes: Annotated[int, Option(metavar="N", help="Open studies.")] = 10_000,
    allow_host: AllowHost = None,
    insecure: Insecure = False,
    assignments: Assignments = None,
    device: Device = None,
) -> None:
    """Monitor live nodes over MQTT, until Ctrl-C."""
    stop = Event()

    def announce(addresses: Addresses) -> None:
        _stop_at_a_signal(stop)
        printing.say(
            f"Broker  {addresses.broker}, topics {prefix}/<ID>/up, down, stored and events"
        )
        printing.say(f"Token   {addresses.token}")
        printing.say(f"Ward    {addresses.link}")

    subnyq.serve(
        subnyq.load(model).changed(parse_settings(assignments), device),
        output,
        broker=broker,
        http=http,
        prefix=prefix,
        max_nodes=max_nodes,
        allow_hosts=allow_host or (),
        insecure=insecure,
        stop=stop,
        on_ready=announce,
        on_note=printing.note,
    )
    printing.say(f"Stopped. Every folder in {output} is complete.")


def send(
    model: ModelName,
    recording: Annotated[Path, Argument(metavar="RECORDING")],
    node: Annotated[str, Option("--id", metavar="ID", help="The node's id.")],
    broker: Broker = None,
    speed: Annotated[float, Option(metavar="X", help="Times real time, or inf.")] = 1,
    prefix: Prefix = "subnyq",
    insecure: Insecure = False,
    assignments: Assignments = None,
    channel: Channel = None,
    rate: Rate = None,
    unit: Unit = None,
) -> None:
    """Play a recording to a service, as a node."""
    loaded = subnyq.load(model).changed(parse_settings(assignments))
    source = subnyq.read(recording, channel=channel, rate=rate, unit=unit)
    with printing.progress_bars() as progress:
        sent = subnyq.send(
            loaded,
            source,
            node,
            broker=broker,
            speed=speed,
            prefix=prefix,
            insecure=insecure,
            progress=progress,
            on_note=printing.note,
        )
    printing.say(
        f"The service has all of {recording}: {clock(source.duration_s)} in {sent:,} bytes"
    )


def review(
    folder: Annotated[
        Path, Argument(metavar="DIR", help="A result, a batch or a service's folder.")
    ],
    http: Annotated[str | None, Option(metavar="HOST:PORT", help="For the page.")] = None,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the link.")] = False,
    allow_host: AllowHost = None,
    insecure: Insecure = False,
) -> None:
    """Step through episodes and events in the browser, and correct them, until Ctrl-C."""
    stop = Event()

    def announce(addresses: Addresses) -> None:
        _stop_at_a_signal(stop)
        printing.say(f"Token   {addresses.token}")
        printing.say(f"Review  {addresses.link}")
        if printing.out.is_terminal and not no_browser:
            _open_in_a_browser(addresses.link, Path(scratch))

    with TemporaryDirectory() as scratch:
        hosts = allow_host or ()
        subnyq.review(
            folder, http=http, allow_hosts=hosts, insecure=insecure, stop=stop, on_ready=announce
        )
    printing.say("Stopped. Each study's decisions are in its corrections.csv.")


def _stop_at_a_signal(stop: Event) -> None:
    numbers = signal.SIGINT, signal.SIGTERM

    def ask_to_stop(*_: object) -> None:
        for number in numbers:  # a second signal kills, which loses nothing
            signal.signal(number, signal.SIG_DFL)
        stop.set()

    for number in numbers:
        signal.signal(number, ask_to_stop)


def _open_in_a_browser(link: str, private: Path) -> None:
    """Go by way of a file, as other users can read a command, and the link holds the token."""
    page = private / "review.html"
    page.write_text(f'<meta http-equiv="refresh" content="0; url={link}">')
    Thread(target=webbrowser.open, args=[page.as_uri()], daemon=True).start()
