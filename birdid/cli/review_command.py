"""birdid review"""

from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

from typer import Option

from birdid.cli.console import say, warn
from birdid.cli.options import AudioFolder, ResultsFolder
from birdid.errors import AudioError, BirdidError
from birdid.wording import counted, quoted

if TYPE_CHECKING:
    from birdid.evidence.rule import Evidence
    from birdid.store.reader import Results

_FILES_TRIED = 10


def review(
    folder: ResultsFolder,
    reviewer: Annotated[
        str, Option(metavar="NAME", help="The name that your verdicts carry.", show_default=False)
    ] = "",
    precision: Annotated[
        float | None, Option(help="The precision to find thresholds for.", show_default="calibrate's, or 0.9")
    ] = None,
    min_confidence: Annotated[
        float | None, Option(min=0, max=1, help="The lowest score to sample.", show_default="the run's")
    ] = None,
    port: Annotated[int, Option(min=0, max=65535, help="On this computer only.", show_default="any")] = 0,
    browser: Annotated[bool, Option(help="Open the page in your browser.")] = True,
    audio: AudioFolder = None,
) -> None:
    """Confirm species, sample for thresholds, browse, search and learn, in your browser.

    Example: birdid review results/
    """
    import threading
    import webbrowser

    from birdid.evidence.rule import open_evidence
    from birdid.survey.folder import rewrite_tables
    from birdid.web.server import listening

    with open_evidence(folder, audio, reviewer) as evidence:
        latest = evidence.history(1)
        with listening(evidence, precision, min_confidence, port) as server, suppress(KeyboardInterrupt):
            say(f"Review at {server.url}")
            say("Each verdict is saved at once. Press Ctrl+C here to stop.")
            if browser:
                # Some browsers do not return until they are closed.
                threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
            _warn_without_audio(evidence.results)
            # The overview is worked out while the browser starts.
            threading.Thread(target=_prepare, args=[evidence], daemon=True).start()
            server.run()
        if evidence.history(1) != latest:
            warn(rewrite_tables(evidence))
        labels = counted(len(evidence.labels()), "verdict")
        say(f"{labels} so far. Next: birdid report {quoted(folder)}")


def _prepare(evidence: "Evidence") -> None:
    with suppress(BirdidError):  # The page asks for the same, and shows the failure.
        evidence.cells()


def _warn_without_audio(results: "Results") -> None:
    files = [file for file in results.files if file.status != "failed"]
    problems = []
    for file in files[:: len(files) // _FILES_TRIED + 1]:
        try:
            results.audio_path(file)
            return
        except AudioError as error:
            problems.append(error)
    if problems:
        warn([f"The recordings cannot be read. Plug in their disk, or use --audio. {problems[0]}"])
