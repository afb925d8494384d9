"""Finding the command that the arguments name, and running it."""

from contextlib import nullcontext
from difflib import get_close_matches

from cyclopts import App, CycloptsError, MissingArgumentError, Parameter

from geoknn import __version__
from geoknn.cli import console
from geoknn.cli.options import Running
from geoknn.cli.precompile import second_compiler
from geoknn.errors import InputError, listed

# Each is the function of that name in the module of that name, imported only when it runs.
COMMANDS = {
    "value": "Value homes from comparable sales.",
    "fit": "Learn a valuation model from sales and save it.",
    "backtest": "Measure how well held-back sales are valued.",
    "ratios": "Audit any values against sale prices, as the IAAO standard does.",
    "market": "Give the price index, overall and by area, and the adjustment rates.",
    "smooth": "Smooth district figures to addresses, other areas, a raster or a map.",
    "geocode": "Find the coordinates of typed addresses in an address file.",
    "near": "Join each row to the nearest rows of another file.",
    "inspect": "Show how a file is understood.",
}
_LEARNING = ("value", "fit", "backtest", "market")


def run(tokens: list[str]) -> None:
    """Run the command in `tokens`. Arguments that do not fit it are an `InputError`."""
    if tokens[0] == "help":
        tokens = [*tokens[1:2], "--help"]
    try:
        command, bound, _ = _parser(tokens[0]).parse_args(
            tokens, print_error=False, exit_on_error=False
        )
    except CycloptsError as error:
        raise InputError(_usage_message(error, tokens)) from None
    running = next((g for g in bound.arguments.values() if isinstance(g, Running)), Running())
    compiler = second_compiler(running.jobs) if command.__name__ in _LEARNING else nullcontext()
    with console.session(quiet=running.quiet), compiler:
        command(*bound.args, **bound.kwargs)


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
