"""The report on a synthetic season: time, memory, size and time to open. Prints a Markdown table.

    python benchmarks/report.py [--detections 1000000] [--species 150] [--keep FOLDER]

The scores and verdicts are drawn at random and written straight into a results folder. A file that gives a
clip gets synthetic song in noise; the others are never opened and need not exist. Opening the page is timed
where `chromium` and playwright are installed.
"""

import argparse
import datetime
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import soundfile

from birdid.evidence import queues
from birdid.evidence.rows import Detection
from birdid.evidence.rule import open_evidence
from birdid.files import fingerprint
from birdid.models.card import Card, PlaceMember
from birdid.report.effort import Effort
from birdid.report.findings import Findings
from birdid.sites.context import RecordingContext
from birdid.sites.zones import zone_named
from birdid.store.labels import Label, Picked
from birdid.store.reader import Results, open_results
from birdid.store.records import Filter
from birdid.store.scores import RANK, Entry, Settings, Store, new_scores
from birdid.store.species_index import update_index
from birdid.taxonomy.names import identify
from birdid.taxonomy.species import HUMAN_SPEECH, Species

RATE, FILE_S, WINDOW_S, DAYS, ZONE = 32_000, 300, 3, 122, "Europe/Amsterdam"
SITES = [
    "Oak Wood",
    "Reed Bed",
    "North Heath",
    "Mill Pond",
    "Old Orchard",
    "Alder Carr",
    "Dune Edge",
    "Meadow",
]
FAMILIAR = """eurbla eurrob1 winwre4 comcha gretit1 comchi1 blackc1 sonthr1 blutit cowpig1 wlwwar grswoo
dunnoc1 eurnut2 goldcr1 comcuc tawowl1 garwar1 skylar yellow2 trepip comnig1 comred2 eurjay1"""


def some_species(count: int) -> list[Species]:
    invented = [Species(f"Avis ficta{number}", f"Invented Bird {number}") for number in range(count)]
    return [*map(identify, FAMILIAR.split()), *invented][:count]


def write_season(folder: Path, detections: int, species: list[Species]) -> None:
    """Five minutes of every hour at eight sites, with a dawn chorus, migrants, and recorders that fail."""
    random, count = np.random.default_rng(0), len(species)
    card = Card(
        name="synthetic", species=(*species, HUMAN_SPEECH), window_s=WINDOW_S, place=(PlaceMember(graph=""),)
    )
    abundance = random.gamma(2, 1, (len(SITES), count)) * (random.random((len(SITES), count)) < 0.9)
    abundance /= np.arange(2, count + 2) ** 1.5
    arrival = np.where(np.arange(count) > 4, random.uniform(-40, 55, count), -40)
    unexpected = np.arange(count) >= count - max(count // 12, 1)
    day, site, hour = np.mgrid[:DAYS, : len(SITES), :24].reshape(3, -1)
    dawn = 7.4 - 3.0 * np.sin(day / DAYS * np.pi / 1.85) + (day >= 28)
    rhythm = 0.01 + np.exp(-((hour - dawn - 0.1) ** 2) / 3) + 0.35 * np.exp(-((hour - 25.8 + dawn) ** 2) / 2)
    rhythm += 0.22 * (hour > dawn) * (hour < 25.8 - dawn)
    rhythm *= random.gamma(9, 1 / 9, DAYS)[day] * (0.3 + np.exp(-(((day - 65) / 38) ** 2)))
    rates = rhythm[:, None] * abundance[site] * (day[:, None] > arrival)
    recorded = ~((site == 2) & (day > 40) & (day < 55) | (site == 5) & (day > 104) | (day == 83))
    rates *= detections / rates[recorded].sum()

    folder.mkdir(parents=True)
    store = Store(folder)
    with store.transaction():
        store.describe(card, Settings(model_checksum="0" * 64))
        for file in np.flatnonzero(recorded).tolist():
            start = datetime.datetime(2026, 3, 1, hour[file]) + datetime.timedelta(int(day[file]))
            start = start.replace(tzinfo=datetime.timezone(zone_named(ZONE).utcoffset(start)))
            at = RecordingContext(SITES[site[file]], start, start.date(), start.time(), ZONE, 52.1, 4.5)
            path = folder.parent / "audio" / at.site / f"{start:%Y%m%d_%H%M%S}.wav"
            entry = Entry(0, str(path), recording_id=str(file), status="ok")
            entry.context, entry.duration_s, entry.sample_rate, entry.channels = at, FILE_S, RATE, 1
            store.save(entry)
            scores = draw_scores(random, rates[file])
            scores["range_score"] = ~unexpected[scores["species"]]
            store.save_scores(entry.id, scores, np.empty(0, RANK))
    with store.transaction():
        store.save_order(*Results(store).order)
    update_index(store)
    store.close()


def draw_scores(random: np.random.Generator, rates: np.ndarray) -> np.ndarray:
    """As many again lie under the threshold."""
    windows = FILE_S // WINDOW_S
    window, species = np.nonzero(random.random((windows, len(rates))) < 2 * rates / windows)
    clear, faint = 0.25 + 0.75 * random.beta(0.8, 1.6, len(window)), random.uniform(0.01, 0.24, len(window))
    confidence = np.where(random.random(len(window)) < 0.5, clear, faint)
    return new_scores(window * WINDOW_S * 1000, (window + 1) * WINDOW_S * 1000, species, confidence)


def review(folder: Path, species: list[Species]) -> None:
    """A sample of the commonest species, and most of the best clips of three in four."""
    random = np.random.default_rng(0)

    def answer(clip: Detection, picked: Picked) -> Label:
        is_right = clip.species != species[-1] and random.random() < 0.4 + clip.confidence * 0.7
        return Label(
            recording_id=clip.file.recording_id,
            start_s=clip.start_s,
            end_s=clip.end_s,
            species=clip.species,
            verdict="right" if is_right else "wrong",
            picked=picked,
        )

    species = species[: len(species) * 3 // 4]
    with open_evidence(folder) as evidence:
        best = queues.confirm(evidence, Filter(species=species))
        evidence.add([answer(clip, "confirm") for clip in best if random.random() < 0.7])
        for one in species[:12] + species[-1:]:
            evidence.add([answer(clip, "sample") for clip in queues.sample(evidence, one, 30)])


def song(species: int, seed: int) -> np.ndarray:
    own, random = np.random.default_rng(species), np.random.default_rng(seed)
    times = np.arange(WINDOW_S * RATE) / RATE
    pace, hertz, sweep = own.uniform(3, 8), own.uniform(2500, 6000), own.uniform(-2500, 2500)
    note, phase = np.divmod(times * pace, 1)
    pitch = hertz + sweep * (phase - 0.3) + 500 * np.sin(note * own.uniform(1, 3)) + 150 * np.sin(phase * 30)
    loudness = np.sin(np.pi * np.minimum(phase / 0.7, 1)) ** 2 * (
        np.abs(times - random.uniform(1.3, 1.7)) < 1.1
    )
    noise = np.convolve(random.normal(0, 0.003, len(times)), [0.5, 0.3, 0.2], "same")
    return 0.05 * loudness * np.sin(2 * np.pi * np.cumsum(pitch) / RATE) + noise


def write_audio(folder: Path, each: int = 3) -> None:
    """Sparse files, which take room only for the windows that the report will show."""
    with open_evidence(folder) as evidence:
        results, findings = evidence.results, Findings(evidence, Filter(), Effort(evidence))
        for found in findings.expected + findings.unexpected:
            for detection in found.candidates[:each]:
                path = detection.file.path
                if not path.exists():
                    path.parent.mkdir(parents=True, exist_ok=True)
                    with soundfile.SoundFile(path, "w", RATE, 1) as sound:
                        sound.truncate(FILE_S * RATE)
                with soundfile.SoundFile(path, "r+") as sound:
                    sound.seek(round(detection.start_s * RATE))
                    sound.write(song(found.index, detection.file.id))
        with results.store.transaction():
            for entry in list(results.store.entries()):
                entry.fingerprint = fingerprint(entry.path)
                results.store.save(entry)


def seconds_to_open(page: Path) -> str:
    """Until it is loaded and drawn, in a browser that is already running, and the CPU time of its thread."""
    if not (chromium := shutil.which("chromium")):
        return "no chromium"
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=chromium).new_page()
        tools = tab.context.new_cdp_session(tab)
        tools.send("Performance.enable")
        began = time.perf_counter()
        tab.goto(page.as_uri(), timeout=0)
        tab.evaluate("new Promise(drawn => requestAnimationFrame(() => setTimeout(drawn)))")
        wall_s = time.perf_counter() - began
        metrics = {one["name"]: one["value"] for one in tools.send("Performance.getMetrics")["metrics"]}
        return f"{wall_s:.2f} ({metrics['ThreadTime']:.2f} CPU)"


def measure(folder: Path, species: int) -> None:
    began = time.perf_counter()
    child = subprocess.Popen(
        [sys.executable, "-m", "birdid", "report", folder, "--title", "A synthetic season"]
    )
    _, status, usage = os.wait4(child.pid, 0)
    wall_s, page = time.perf_counter() - began, folder / "report.html"
    if status:
        sys.exit("birdid report failed")
    with open_results(folder) as results:
        detections, files = sum(len(batch.rows) for batch in results.batches()), len(results.files)
    peak_mb = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    row = {
        "Detections": f"{detections:,}",
        "Files": f"{files:,}",
        "Species": str(species),
        "`report` (s)": f"{wall_s:.1f}",
        "CPU (s)": f"{usage.ru_utime + usage.ru_stime:.1f}",
        "MB": f"{peak_mb:.0f}",
        "Page (MB)": f"{page.stat().st_size / 1e6:.1f}",
        "Opens in (s)": seconds_to_open(page),
    }
    for cells in (row, ["---"] * len(row), row.values()):
        print(f"| {' | '.join(cells)} |")


def make(folder: Path, detections: int, species: int) -> None:
    write_season(folder, detections, some_species(species))
    review(folder, some_species(species))
    write_audio(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--detections", type=int, default=1_000_000)
    parser.add_argument("--species", type=int, default=150)
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the season and its report")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(asked.keep or scratch).resolve() / "results"
        # A child's peak memory starts from its parent's, so the season is made in another process.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(make, folder, asked.detections, asked.species).result()
        measure(folder, asked.species)


if __name__ == "__main__":
    main()
