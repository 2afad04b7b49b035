"""What to type in `predict` for a flag of BirdNET-Analyzer's. docs/from-birdnet.md has them all."""

from birdid.errors import UsageError

_THEN_EXPORT = "Run predict with -o FOLDER, and then: birdid export FOLDER"
_INSTEAD = {
    "--week": "birdid reads each file's own date. For files without one, give --date",
    "--min_conf": "Use --min-confidence",
    "--sf_thresh": "Use --range-threshold",
    "--use_perch": "Use --model perch-2",
    "--slist": "Use --species",
    "--sensitivity": "It only shifts the threshold, so use --min-confidence",
    "--threads": "Use --workers",
    "--classifier": "Use --model",
    "--skip_existing_results": "With -o, birdid always goes on where it stopped",
    "--rtype": f"{_THEN_EXPORT} --format raven",
    "--combine_results": _THEN_EXPORT,
    "--merge_consecutive": f"{_THEN_EXPORT} --merge",
}


def refuse_birdnet_flags(arguments: list[str]) -> None:
    """typer would suggest whatever is spelled alike, such as --top for --rtype."""
    flags = [argument.partition("=")[0] for argument in arguments]
    if advice := [f"{flag} is BirdNET-Analyzer's. {_INSTEAD[flag]}" for flag in flags if flag in _INSTEAD]:
        raise UsageError("\n".join(advice))
