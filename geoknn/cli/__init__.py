"""The `geoknn` command: finding the command to run, and how a run ends."""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Sequence
from difflib import get_close_matches

from cyclopts import App, CycloptsError, MissingArgumentError, Parameter

from geoknn import __version__
from geoknn.cli import console
from geoknn.cli.interrupts import Stopped, stopping_on_signals
from geoknn.cli.options import Running
from geoknn.errors import GeoKNNError, InputError, listed

BAD_INPUT = 2
OUT_OF_MEMORY = 1
CLOSED_PIPE = 141

# Each is the function of that name in the module of that name, imported only when it runs.
COMMANDS = {
    "value": "Value homes from comparable sales.",
    "fit": "Learn a valuation model from sales and save it.",
    "backtest": "Measure how well held-back sales are valued.",
    "smooth": "Smooth district figures to addresses, other areas, a raster or a map.",
    "geocode": "Find the coordinates of typed addresses in an address file.",
    "near": "Join each row to the nearest rows of another file.",
    "inspect": "Show how a file is understood.",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line (by default this process's own) and return its exit code."""
    if arguments is None:
        _collect_less_garbage()
    tokens = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    try:
        with stopping_on_signals():
            _run(tokens)
    except CycloptsError as error:
        console.fail(_usage_message(error, tokens))
        return BAD_INPUT
    except GeoKNNError as error:
        console.fail(str(error))
        return BAD_INPUT
    except MemoryError:
        console.fail("Out of memory; nothing was written. CSV and Parquet files need the least.")
        return OUT_OF_MEMORY
    except Stopped as stop:
        console.fail(f"Stopped by {signal.Signals(stop.signal).name}. No file is half-written.")
        return 128 + stop.signal
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python must not flush to it again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return CLOSED_PIPE
    return 0


def _collect_less_garbage() -> None:
    """Scanning the libraries' objects, while importing and at exit, is a quarter of a short run."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def _parser(chosen: str) -> App:
    """The parser, where the `chosen` command has its whole docstring as help."""
    if chosen not in (*COMMANDS, "--help", "-h", "--version"):
        nearest = get_close_matches(chosen, COMMANDS, n=1)
        hint = f"Did you mean {listed(nearest)}?" if nearest else f"Choose from {listed(COMMANDS)}."
        raise InputError(f"There is no command '{chosen}'. {hint}")
    app = App(
        name="geoknn",
        help="Smooth district figures and value homes by nearest neighbours on the sphere.",
        version=__version__,
        help_format="plaintext",
        default_parameter=Parameter(negative=(), json_dict=False, json_list=False),
    )
    for position, (name, summary) in enumerate(COMMANDS.items()):
        brief = None if name == chosen else summary
        app.command(f"geoknn.cli.{name}:{name}", name=name, help=brief, sort_key=position)
    return app


def _usage_message(error: CycloptsError, tokens: list[str]) -> str:
    command = f"geoknn {tokens[0]}" if tokens[0] in COMMANDS else "geoknn"
    message = str(error).strip()
    missing = error.argument if isinstance(error, MissingArgumentError) else None
    if missing and not missing.name.startswith("-"):
        message = f"{missing.name} is missing. Give it straight after '{command}', before options."
    return f"{message} See '{command} --help'."


def _run(tokens: list[str]) -> None:
    command, bound, _ = _parser(tokens[0]).parse_args(
        tokens, print_error=False, exit_on_error=False
    )
    quiet = any(isinstance(group, Running) and group.quiet for group in bound.arguments.values())
    with console.session(quiet=quiet):
        command(*bound.args, **bound.kwargs)
