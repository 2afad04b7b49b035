"""birdid models"""

from pathlib import Path
from typing import Annotated

import typer

from birdid.cli.console import console, print_table, progress_bar, say, warn
from birdid.wording import counted, listed

_MOST_CREDITS = 5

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
    from birdid.errors import BirdidError
    from birdid.models import catalog
    from birdid.models.install import PUBLISHED

    default = catalog.chosen_default() or catalog.BUNDLED
    installed = catalog.installed()
    rows = []
    for name in dict.fromkeys([*installed, *PUBLISHED, default]):
        if name in PUBLISHED and name not in installed:
            rows.append((name, "not installed", "", PUBLISHED[name].DESCRIPTION))
            continue
        try:
            card = catalog.load(name, "cpu").card
        except BirdidError as error:
            rows.append((name, "unusable", "", str(error)))
            continue
        count = sum(species.kind == "wildlife" for species in card.species)
        rows.append((name, "default" if name == default else "installed", f"{count:,}", card.description))
    print_table(("Name", "Status", "Species", "Description"), rows)


@models.command()
def info(
    name: NameOrPath,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the whole card: species, all credits, the training recipe.")
    ] = False,
) -> None:
    """Show what a model knows, how it listens, and its licence.

    Example: birdid models info birdnet-2.4
    """
    import msgspec

    from birdid.models import catalog

    model = catalog.load(name, "cpu")
    card = model.card
    if as_json:
        print(msgspec.json.encode(card).decode())
        return
    wildlife = sum(species.kind == "wildlife" for species in card.species)
    rates = sorted({member.frontend.sample_rate / 1000 for member in card.audio})
    places = ["a metadata network" if member.encoding else "a range model" for member in card.place]
    facts = {
        "Name": f"{card.name}, version {card.version}",
        "Description": card.description,
        "Species": f"{wildlife:,}, and {counted(len(card.species) - wildlife, 'other sound')}",
        "Windows": rates and f"{card.window_s:g} s at {' and '.join(f'{rate:g}' for rate in rates)} kHz",
        "Threshold": card.min_confidence,
        "Place and date": ", ".join(dict.fromkeys(places)) or "not used",
        "Embeddings": "yes" if any(member.embedding for member in card.audio) else "no",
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
    name: Annotated[str, typer.Argument(help="birdnet-2.4 or birdnet-3.0")],
    source: Annotated[
        Path | None,
        typer.Option("--from", help="A folder or zip with the makers' files, instead of a download."),
    ] = None,
) -> None:
    """Download one of BirdNET's models from its makers, and convert it.

    Example: birdid models install birdnet-2.4
    """
    from birdid.models import install as library

    name = name.lower()
    if name in library.PUBLISHED:
        say(f"The licence of {name} is {library.PUBLISHED[name].LICENSE}.")
    with progress_bar(f"Installing {name}") as progress:
        notes = library.install(name, source, progress)
    warn(notes)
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
    say(f"Removed {name}. The default model is {catalog.chosen_default() or catalog.BUNDLED}.")
