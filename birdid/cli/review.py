"""birdid review"""

from contextlib import suppress
from typing import Annotated

from typer import Option

from birdid.cli.console import say
from birdid.cli.options import AudioFolder, ResultsFolder


def review(
    folder: ResultsFolder,
    precision: Annotated[float, Option(help="The precision that you will ask of calibrate.")] = 0.9,
    min_confidence: Annotated[
        float | None, Option(min=0, max=1, help="The lowest score to sample.", show_default="the run's")
    ] = None,
    port: Annotated[int, Option(min=0, max=65535, help="On this computer only.", show_default="any")] = 0,
    browser: Annotated[bool, Option(help="Open the page in your browser.")] = True,
    audio: AudioFolder = None,
) -> None:
    """Check detections by eye and ear in your browser, with one key for each.

    Example: birdid review results/
    """
    import threading
    import webbrowser

    from birdid.store.reader import open_results
    from birdid.web.server import listening

    with open_results(folder, audio) as results:
        with listening(results, precision, min_confidence, port) as server, suppress(KeyboardInterrupt):
            say(f"Review at {server.url}")
            say("Each verdict is saved at once. Press Ctrl+C here to stop.")
            if browser:
                # Some browsers do not return until they are closed.
                threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
            server.run()
        say(f"{len(results.verdicts()):,} verdict(s) so far. Next: birdid calibrate {folder}")
