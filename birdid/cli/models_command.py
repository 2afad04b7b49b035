"""birdid models"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from birdid.cli.console import console, print_table, progress_bar, say, warn
from birdid.errors import BirdidError
from birdid.files import replacing
from birdid.wording import counted, listed

_MOST_CREDITS = 5
_SPEEDS = {"birdid-mini": "fastest", "birdid-mini-1": "fastest", "birdnet-2.4": "fast"}

models = typer.Typer(
    help="List, install and choose models.\n\nExample: birdid models install birdnet-2.4",
    no_args_is_help=True,
)

NameOrPath = Annotated[str, typer.Argument(help="A model's name, or the path of a model file.")]


@models.command("list")
def list_models() -> None:
    """List the models that are installed, and those that can be.

    Example: birdid models list
    """
    from birdid.models import catalog
    from birdid.models.install import PUBLISHED

    names = dict.fromkeys([*catalog.installed(), *PUBLISHED, catalog.default()])
    print_table(("Name", "Status", "Species", "Licence", "Size", "Speed", "Tested"), map(_listing, names))
    say("Tested: whether birdid has been run with the real weights. For more: birdid models info NAME")


def _listing(name: str) -> tuple[str, ...]:
    from birdid.models import catalog
    from birdid.models.install import PUBLISHED

    speed, published = _SPEEDS.get(name, "?"), PUBLISHED.get(name)
    if published:
        tested = "yes" if published.tested else "stand-in"
    else:
        tested = "yes" if name in (catalog.BUNDLED, catalog.SPEECH_MODEL) else "no"
    if published and not catalog.named(name):
        size = f"{published.megabytes} MB"
        return (
            name,
            "not installed",
            f"~{published.species:,}",
            _short_licence(published.license),
            size,
            speed,
            tested,
        )
    try:
        model = catalog.load(name, "cpu")
    except BirdidError as error:
        warn([str(error)])
        return name, "unusable"
    status = "default" if name == catalog.default() else "installed"
    species = model.card.wildlife_count
    size = f"{model.path.stat().st_size / 1e6:.0f} MB"
    return name, status, f"{species:,}", _short_licence(model.card.license), size, speed, tested


def _short_licence(licence: str) -> str:
    return "non-commercial" if "BY-NC" in licence else licence.partition(",")[0] or "not stated"


def offer_birdnet() -> None:
    """With only the bundled model, ask a person at the terminal, once, whether to fetch a worldwide one."""
    from birdid.models import catalog

    if catalog.chosen_default() or catalog.default() != catalog.BUNDLED:
        return
    offered = catalog.home() / "birdnet-offered"
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()) or offered.exists():
        return
    from birdid.models.birdnet.v24 import PUBLISHED as BIRDNET

    say(f"The bundled model knows few birds. BirdNET 2.4 knows about {BIRDNET.species:,} species worldwide.")
    say(f"It is a download of {BIRDNET.megabytes} MB. Its licence is {BIRDNET.license}.")
    try:
        wanted = console().input("Fetch it now? [y/N] ").strip().lower() in ("y", "yes")
        with replacing(offered) as temporary:
            temporary.touch()
        if wanted:
            _install(BIRDNET.name)
            return
    except (BirdidError, OSError, EOFError) as error:
        warn([str(error)])
    say(f"Going on with {catalog.BUNDLED}. To get BirdNET later: birdid models install {BIRDNET.name}")


@models.command()
def info(
    name: NameOrPath,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the whole card: species, all credits, the training recipe.")
    ] = False,
) -> None:
    """Show what a model knows, its windows, and its licence.

    Example: birdid models info birdnet-2.4
    """
    import msgspec

    from birdid.models import catalog

    model = catalog.load(name, "cpu")
    card = model.card
    if as_json:
        print(msgspec.json.encode(card).decode())
        return
    wildlife = card.wildlife_count
    rates = sorted({member.frontend.sample_rate / 1000 for member in card.audio})
    places = ["a metadata network" if member.encoding else "a range model" for member in card.place]
    facts = {
        "Name": f"{card.name}, version {card.version}",
        "Description": card.description,
        "Species": f"{wildlife:,}, and {counted(len(card.species) - wildlife, 'other sound')}",
        "Windows": rates and f"{card.window_s:g} s at {' and '.join(f'{rate:g}' for rate in rates)} kHz",
        "Threshold": card.min_confidence,
        "Place and date": ", ".join(dict.fromkeys(places)) or "not used",
        "Embeddings": "yes" if card.gives_embeddings else "no",
        "Languages": ", ".join(card.locales),
        "Licence": card.license or "not stated",
        "Credits": listed(card.credits, _MOST_CREDITS)
        + ("; --json has all" if len(card.credits) > _MOST_CREDITS else ""),
        "Training": card.training and "--json has the recipe and its figures",
        "File": f"{model.path} ({model.path.stat().st_size / 1e6:.1f} MB)",
        "SHA-256": model.checksum,
    }
    for heading, value in facts.items():
        if value:
            console(stderr=False).print(f"{heading + ':':<16}{value}", soft_wrap=True)


@models.command()
def use(name: NameOrPath) -> None:
    """Make a model the default.

    Example: birdid models use birdnet-2.4
    """
    from birdid.models import catalog

    catalog.use(name)
    say(f"The default model is now {name}.")


@models.command()
def install(
    name: Annotated[str, typer.Argument(help="birdnet-2.4, birdnet-3.0 or perch-2")],
    source: Annotated[
        Path | None,
        typer.Option("--from", help="A folder or zip with the makers' files, instead of a download."),
    ] = None,
    no_range: Annotated[
        bool,
        typer.Option("--no-range", help="For perch-2: do not borrow an installed BirdNET's range model."),
    ] = False,
) -> None:
    """Download a worldwide model from its makers, and convert it.

    Example: birdid models install birdnet-2.4
    """
    from birdid.models.install import PUBLISHED

    name = name.lower()
    if name in PUBLISHED:
        say(f"The licence of {name} is {PUBLISHED[name].license}.")
    _install(name, source, no_range)


def _install(name: str, source: Path | None = None, no_range: bool = False) -> None:
    from birdid.models import catalog
    from birdid.models import install as library

    with progress_bar(f"Installing {name}") as progress:
        notes = library.install(name, source, progress, no_range)
    warn(notes)
    if catalog.default() == name:
        say(f"Installed {name}. It is the default model.")
    else:
        say(f"Installed {name}. Make it the default with: birdid models use {name}")


@models.command()
def add(
    file: Annotated[Path, typer.Argument(help="A birdid model or, with --card, any ONNX classifier.")],
    card: Annotated[
        Path | None, typer.Option(help="A TOML file that says how to run the classifier.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="By default the card's, or else the file's.")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Replace a model of that name.")] = False,
) -> None:
    """Add a model file under a name.

    A classifier must take mono samples, and give one score for each label. Its card needs four lines:

    \b
      sample_rate = 32000
      window_s = 5
      labels = "labels.txt"
      gives = "logits"    # or "softmax-logits" or "probabilities"

    Example: birdid models add owls.onnx --card owls.toml
    """
    from birdid.models import install as library

    name, notes = library.add(file, card, name, replace)
    warn(notes)
    say(f"Added {name}. Use it with --model {name}")


@models.command()
def remove(name: Annotated[str, typer.Argument(help="The name of an installed model.")]) -> None:
    """Delete an installed model.

    Example: birdid models remove birdnet-3.0
    """
    from birdid.models import catalog
    from birdid.models import install as library

    library.remove(name)
    say(f"Removed {name}. The default model is {catalog.default()}.")
