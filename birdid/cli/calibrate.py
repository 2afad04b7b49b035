"""birdid calibrate"""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from birdid.cli.console import print_table, say, warn
from birdid.cli.options import ResultsFolder

if TYPE_CHECKING:
    from birdid.evidence.cutoffs import SpeciesCalibration

_COLUMNS = ("Species", "Right", "Wrong", "Threshold", "90% interval", "Precision", "Keeps", "Status")


def calibrate(
    folder: ResultsFolder,
    precision: Annotated[float, Option(help="The share of kept detections that must be right.")] = 0.9,
) -> None:
    """Turn the verdicts from review into a threshold for each species.

    Example: birdid calibrate results/ --precision 0.9
    """
    from birdid.evidence.cutoffs import PLOTS_NAME
    from birdid.evidence.precision import check_precision
    from birdid.evidence.rule import open_evidence
    from birdid.report.threshold_plots import write_threshold_plots

    check_precision(precision)
    with open_evidence(folder) as evidence:
        warn(evidence.caveats())
        table = evidence.save_thresholds(precision)
        species = evidence.calibrations()
        write_threshold_plots(table.with_name(PLOTS_NAME), species, evidence.results.card)
    print_table(_COLUMNS, [_cells(one) for one in species])
    done, typed = (sum(one.origin == origin for one in species) for origin in ("fitted", "typed"))
    say(f"Calibrated {done} of {len(species)} reviewed species. Any others keep their threshold.")
    for one in species:
        if one.origin == "typed":
            name = one.species.scientific_name
            say(f"Kept your own threshold of {one.threshold:g} for {name}. Empty it to drop it.")
    if any(
        one.fit.problem and not one.rejected and len(one.sample.scores) < one.right + one.wrong
        for one in species
    ):
        say("Only clips that were drawn at random, from the scores now in force, count towards a threshold.")
    say(f"Thresholds: {table}\nPlots: {table.with_name(PLOTS_NAME)}")
    if done or typed:
        say(f"export and report now use them. For another season: birdid predict --thresholds {table}")
    else:
        say(f"To give more verdicts: birdid review {folder}")


def _cells(one: "SpeciesCalibration") -> tuple:
    fit, interval, precision, status = one.fit, "", "", one.status
    threshold = f"{one.threshold:g}" if one.origin in ("fitted", "typed") else f"({one.threshold:g})"
    if one.origin == "fitted":
        interval = f"{fit.threshold_low:g} " + (
            f"to {fit.threshold_high:g}" if fit.threshold_high else "or more"
        )
        status += "" if fit.enough else "; review more to narrow it"
    if one.precision_low is not None:
        precision = f"{one.precision_low:.0%} to {one.precision_high:.0%}"
    return one.species.name, one.right, one.wrong, threshold, interval, precision, f"{one.keeps:,}", status
