"""birdid calibrate"""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from birdid.cli.console import print_table, say, warn
from birdid.cli.options import ResultsFolder
from birdid.wording import quoted

if TYPE_CHECKING:
    from birdid.evidence.calibrator import SpeciesCalibration

_COLUMNS = ("Species", "Right", "Wrong", "Threshold", "90% interval", "Precision", "Keeps", "Status")
_SHORT_TABLE = 20
"""A longer one leaves out the species that were only confirmed."""


def calibrate(
    folder: ResultsFolder,
    precision: Annotated[float, Option(help="The share of kept detections that must be right.")] = 0.9,
) -> None:
    """Turn the verdicts from review into a threshold for each species.

    Example: birdid calibrate results/ --precision 0.9
    """
    from birdid.evidence.precision import check_precision
    from birdid.evidence.rule import open_evidence
    from birdid.evidence.threshold_tracker import PLOTS_NAME
    from birdid.report.threshold_plots import write_threshold_plots
    from birdid.survey.folder import rewrite_tables

    check_precision(precision)
    with open_evidence(folder) as evidence:
        warn(evidence.caveats())
        table = evidence.save_thresholds(precision)
        warn(rewrite_tables(evidence))
        species = evidence.calibrations()
        sampled = [one for one in species if len(one.sample.scores) or one.rejected or one.origin == "typed"]
        shown = species if len(species) <= _SHORT_TABLE or not sampled else sampled
        write_threshold_plots(table.with_name(PLOTS_NAME), shown, evidence.results.card)
    print_table(_COLUMNS, [_cells(one) for one in shown])
    done, typed = (sum(one.origin == origin for one in species) for origin in ("fitted", "typed"))
    say(f"Calibrated {done} of {len(species)} reviewed species. Any others keep their threshold.")
    for one in species:
        if one.origin == "typed":
            name = one.species.scientific_name
            say(f"Kept your own threshold of {one.threshold:g} for {name}. Empty it to drop it.")
    if unsampled := len(species) - len(sampled):
        say(f"{unsampled} of them lack a random sample of today's scores, which a threshold needs.")
    say(f"Thresholds: {table}\nPlots: {table.with_name(PLOTS_NAME)}")
    if done or typed:
        say(
            f"export and report now use them. For another season: birdid predict --thresholds {quoted(table)}"
        )
    else:
        say(f"To give more verdicts: birdid review {quoted(folder)}")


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
