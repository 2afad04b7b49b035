"""birdid calibrate"""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from birdid.cli.console import print_table, say
from birdid.cli.options import ResultsFolder

if TYPE_CHECKING:
    from birdid.report.calibration import Calibrated


def calibrate(
    folder: ResultsFolder,
    precision: Annotated[float, Option(help="The share of kept detections that must be right.")] = 0.9,
) -> None:
    """Turn the verdicts from review into a threshold for each species.

    Example: birdid calibrate results/ --precision 0.9
    """
    from birdid.report import calibration
    from birdid.store.reader import open_results

    with open_results(folder) as results:
        outcome = calibration.calibrate(results, precision)
    columns = ("Species", "Right", "Wrong", "Threshold", "90% interval", "Precision", "Keeps", "Status")
    print_table(columns, [(one.species.name, *_cells(one)) for one in outcome.species])
    done = sum(one.fit.threshold is not None for one in outcome.species)
    say(f"Calibrated {done} of {len(outcome.species)} reviewed species. Any others keep their threshold.")
    for row in outcome.typed:
        say(f"Kept your own threshold of {row.threshold:g} for {row.scientific_name}. Empty it to drop it.")
    say(f"Thresholds: {outcome.table}\nPlots: {outcome.page}")
    if done or outcome.typed:
        say(
            f"export and report now use them. For another season: birdid predict --thresholds {outcome.table}"
        )
    else:
        say(f"To give more verdicts: birdid review {folder}")


def _cells(one: "Calibrated") -> tuple:
    fit = one.fit
    if fit.threshold is None:
        return fit.right, fit.wrong, f"({one.default:g})", "", "", f"{one.kept():,}", one.status
    interval = f"{fit.threshold_low:g} " + (f"to {fit.threshold_high:g}" if fit.threshold_high else "or more")
    precision = f"{fit.precision_low:.0%} to {fit.precision_high:.0%}"
    status = one.status + ("" if fit.enough else "; review more to narrow it")
    return (
        fit.right,
        fit.wrong,
        f"{fit.threshold:g}",
        interval,
        precision,
        f"{one.kept(fit.threshold):,}",
        status,
    )
