"""Whole `birdid predict` processes under a season's load, each beside a tenth of it. Linux only.

    python benchmarks/season.py [--only long files scores kills embeddings] [--scale 1] [--folder SCRATCH]

The model is the tests' tone model, which costs almost nothing, so that the time is the engine's. Files of a
site are hard links to one recording, so the disk hardly counts. The 15-hour file needs 5.2 GB in SCRATCH.
"""

import argparse
import datetime
import random
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from peer import timed

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # For tests.tones.

SITES = 40
CROWD = 100


def apart(build, *arguments) -> None:
    """In another process, because a child's peak memory starts from its parent's."""
    with ProcessPoolExecutor(1) as pool:
        pool.submit(build, *arguments).result()


def write_model(folder: Path, crowded: bool = False) -> None:
    """A crowded model gives every window CROWD scores to store, of which a tenth are detections."""
    import msgspec
    import numpy as np

    from birdid.models import file
    from birdid.models.model import Model
    from birdid.taxonomy.species import Species
    from tests.tones import small_graph, tone_model

    model = Model(tone_model(folder / "model.onnx"))
    if not crowded:
        return
    nodes = [("ReduceMax", ["x"], "embedding", {"axes": [1], "keepdims": 0})]
    nodes += [("Gemm", ["embedding", "picks", "bias"], "logits", {})]
    bias = np.where(np.arange(CROWD) % 10, -3, 2) + np.arange(CROWD) / CROWD
    picks = np.zeros((model.card.audio[0].frontend.bins, CROWD))
    audio = small_graph(nodes, 3, ["logits", "embedding"], picks=picks, bias=bias)
    nodes = [("Gemm", ["x", "slopes", "bias"], "probabilities", {})]
    ranges = small_graph(nodes, 2, ["probabilities"], slopes=np.zeros((3, CROWD)), bias=np.arange(CROWD) > 0)
    species = tuple(Species(f"Genus species{number}", f"Made-up Bird {number}") for number in range(CROWD))
    card = msgspec.structs.replace(model.card, species=species, locales=())
    file.write_model(model.path, card, {"audio": audio, "range": ranges})


def write_season(folder: Path, files: int, seconds: float, crowded: bool = False, rate: int = 16_000) -> None:
    """A model, a site table, and `files` recordings, a quarter of an hour apart at each site."""
    import soundfile

    from tests.tones import BLACKBIRD, CARDINAL, tone

    folder.mkdir()
    write_model(folder, crowded)
    rows = [f"site{site},{50 + site / 10},4.5,Europe/Amsterdam" for site in range(SITES)]
    (folder / "sites.csv").write_text("\n".join(["site,lat,lon,timezone", *rows]))
    for site in range(min(SITES, files)):
        recording, cards = folder / f"{site}.wav", folder / "audio" / f"site{site}"
        minute = tone(BLACKBIRD, min(seconds, 60), rate, level=0.05 + site / 2000)
        minute += tone(CARDINAL, min(seconds, 60), rate, end_s=1)
        with soundfile.SoundFile(recording, "w", rate, 1, "PCM_16", format="RF64") as sound:
            for _ in range(max(round(seconds / 60), 1)):
                sound.write(minute)
        cards.mkdir(parents=True)
        for number in range(len(range(site, files, SITES))):
            start = datetime.datetime(2024, 4, 1) + datetime.timedelta(minutes=15 * number)
            (cards / f"SMM{site}_{start:%Y%m%d_%H%M%S}.wav").hardlink_to(recording)


def command(folder: Path, *options) -> list:
    inputs = [folder / "audio", "--model", folder / "model.onnx", "--sites", folder / "sites.csv"]
    return [sys.executable, "-m", "birdid", "predict", *inputs, *options]


def first_row_s(folder: Path) -> float:
    began = time.perf_counter()
    with subprocess.Popen(command(folder), stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() and process.stdout.readline()
        process.kill()
        return time.perf_counter() - began


def measure(folder: Path, title: str, *season) -> None:
    apart(write_season, folder, *season)
    for step, options in {"first run": (), "rerun": (), "new threshold": ("--min-confidence", "0.5")}.items():
        run = timed(command(folder, "-o", folder / "results", *options), folder / "log")
        first = f"{first_row_s(folder):.1f}" if step == "first run" else ""
        figures = f"{run.seconds:.1f} | {run.cpu_seconds:.1f} | {run.megabytes:.0f} | {first}"
        print(f"| {title} | {step} | {figures} |", flush=True)
    shutil.rmtree(folder)


def tables(results: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in results.glob("*.csv")}


def kills(folder: Path, count: int, files: int) -> None:
    """Each time: a new results folder, SIGKILL at a random moment, and the same command again."""
    apart(write_season, folder, files, 60)
    results, log, moments = folder / "results", folder / "log", random.Random(0)
    run = command(folder, "-o", results, "--top", "2")
    seconds, unbroken = timed(run, log).seconds, tables(results)
    killed = equal = resumed = 0
    while killed < count:
        shutil.rmtree(results, ignore_errors=True)
        try:
            subprocess.run(run, timeout=moments.uniform(0, seconds), stderr=subprocess.DEVNULL)
        except subprocess.TimeoutExpired:
            timed(run, log)
            killed, equal = killed + 1, equal + (tables(results) == unbroken)
            resumed += "already analysed" in log.read_text()
    print(f"\nKilled {killed} times, {resumed} of them with files finished. Equal tables: {equal}.")
    if equal < killed:
        sys.exit(1)


def embeddings(folder: Path, model: str, minutes: int) -> None:
    """What keeping them costs a real model: the best of three runs each way, on files of a minute."""
    apart(write_season, folder, minutes, 60, False, 48_000)
    results, seconds, sizes = folder / "results", {True: [], False: []}, {}
    for keep in (True, False) * 3:
        shutil.rmtree(results, ignore_errors=True)
        options = ("-o", results, "--model", model, *["--no-embeddings"] * (not keep))
        seconds[keep].append(timed(command(folder, *options), folder / "log").cpu_seconds)
        sizes[keep] = sum(path.stat().st_size for path in results.iterdir())
    size = (sizes[True] - sizes[False]) / 1e6 * 60 / minutes
    print(
        f"\nEmbeddings: {size:.2f} MB an hour. CPU seconds with: {seconds[True]}, without: {seconds[False]}"
    )
    print(f"They add {min(seconds[True]) / min(seconds[False]) - 1:.1%}.")
    shutil.rmtree(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=["long", "files", "scores", "kills"])
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--folder")
    parser.add_argument("--model", default="birdnet-2.4", help="for --only embeddings")
    options = parser.parse_args()
    print("| Load | Run | Seconds | CPU seconds | Peak memory (MB) | First row in a pipe (s) |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory(dir=options.folder) as scratch:
        folder, sizes = Path(scratch) / "season", (options.scale / 10, options.scale)
        for size in sizes * ("long" in options.only):
            measure(folder, f"One {15 * size:g}-hour file, 48 kHz", 1, 15 * 3600 * size, False, 48_000)
        for size in sizes * ("files" in options.only):
            measure(folder, f"{100_000 * size:,.0f} files of 3 s", round(100_000 * size), 3)
        for size in sizes * ("scores" in options.only):
            files = round(10_000 * size)
            measure(folder, f"{files * 10 * CROWD:,} scores in {files:,} files", files, 30, True)
        if "embeddings" in options.only:
            embeddings(folder, options.model, round(60 * options.scale))
        if "kills" in options.only:
            kills(folder, 50, round(400 * options.scale))


if __name__ == "__main__":
    main()
