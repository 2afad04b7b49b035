"""Remakes the pictures of the workspace in docs/pictures/, and the credits of the recordings in them.

    python scripts/make_pictures.py xeno-canto/recordings.csv

The table is that of the bundled model's Xeno-canto recordings. Pieces of those from central Europe are strung
together into a made-up season, which that model analyses. The recordists' labels stand in for a reviewer's
verdicts. It needs `chromium` and playwright.
"""

import argparse
import csv
import io
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
import soundfile
from PIL import Image
from playwright.sync_api import Page, sync_playwright

from birdid.audio.stream import read_mono
from birdid.evidence import queues
from birdid.evidence.rows import Detection
from birdid.evidence.rule import Evidence, open_evidence
from birdid.store.labels import Picked
from birdid.taxonomy.species import Species

PICTURES = Path(__file__).resolve().parents[1] / "docs" / "pictures"
SITES = ("Alder Carr", "Dune Edge", "Mill Pond", "Oak Wood", "Old Orchard", "Reed Bed")
DAYS, PIECES, PIECE_S, RATE = 3, 6, 15, 32_000
SHOWN = "Certhia familiaris"

Season = dict[str, list[dict[str, str]]]
"""By a file's name, the table's row for each of its pieces."""


def write_season(table: Path, root: Path) -> Season:
    with table.open(encoding="utf-8-sig") as stream:
        rows = [row for row in csv.DictReader(stream) if float(row["duration_s"]) >= PIECE_S]
    rows = [
        row for row in rows if 45 < float(row["latitude"] or 0) < 60 and -10 < float(row["longitude"]) < 25
    ]
    random.Random(0).shuffle(rows)
    season, noise = {}, np.random.default_rng(0)
    for site in SITES:
        (root / "season" / site).mkdir(parents=True)
        for day in range(DAYS):
            name = f"{site}/202605{day * 7 + 3:02}_053000.wav"
            season[name], rows = rows[:PIECES], rows[PIECES:] + rows[:PIECES]
            pieces = [read_mono(table.parent / row["path"], RATE, 0, PIECE_S)[0] for row in season[name]]
            samples = np.concatenate(
                [np.resize(piece, PIECE_S * RATE) / np.abs(piece).max() for piece in pieces]
            )
            soundfile.write(
                root / "season" / name, 0.3 * samples + noise.normal(0, 0.001, len(samples)), RATE
            )
    lines = ["site,folder,latitude,longitude", *(f"{site},{site},52.1,12.5" for site in SITES)]
    (root / "sites.csv").write_text("\n".join(lines))
    return season


def answer(evidence: Evidence, season: Season, clip: Detection, picked: Picked) -> None:
    is_right = (
        season[clip.file.name][int(clip.start_s // PIECE_S)]["scientific_name"]
        == clip.species.scientific_name
    )
    span = clip.file.recording_id, clip.start_s, clip.end_s
    evidence.label(*span, clip.species, "right" if is_right else "wrong", picked=picked)


def review(evidence: Evidence, season: Season) -> Detection:
    """Half the sites are confirmed, and two species sampled. Returns a clip to search with."""
    for clip in queues.confirm(evidence):
        if clip.file.site in SITES[:3]:
            answer(evidence, season, clip, "confirm")
    for name in ("Dendrocopos major", "Ficedula parva"):
        for clip in queues.sample(evidence, Species(name), 22):
            answer(evidence, season, clip, "sample")
    return queues.confirmed(evidence, Species(SHOWN))[0]


def save(tab: Page, name: str) -> None:
    tab.wait_for_selector("main:not([inert]) h1")
    tab.wait_for_load_state("networkidle")
    tab.wait_for_timeout(2000)
    picture = Image.open(io.BytesIO(tab.screenshot())).convert("RGB")
    picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=4, dither=Image.Dither.NONE).save(
        PICTURES / f"{name}.png", optimize=True
    )


def take_pictures(tab: Page, url: str, clip: Detection) -> None:
    def show(view: str, **params: object) -> None:
        tab.goto("about:blank")
        tab.goto(f"{url}#/{view}?{urlencode(params)}")

    recording = clip.file.recording_id
    show("overview")
    save(tab, "overview")
    show("confirm", at_site=SITES[3], at_species=SHOWN)
    save(tab, "confirm")
    show("search", like=f"{clip.start_s}~{clip.end_s}~{recording}", species=SHOWN)
    save(tab, "search")
    tab.emulate_media(color_scheme="dark")
    show("browse", recording=recording, at=max(clip.start_s - 9, 0), span=21)
    tab.get_by_role("button", name=clip.species.name).first.click()
    tab.keyboard.press("Space")
    save(tab, "browse")
    tab.emulate_media(color_scheme="light")
    show("learn")
    tab.get_by_role("button", name="Learn from the labels").click()
    tab.wait_for_selector("text=Take learning back")
    save(tab, "learn")


def write_credits(season: Season) -> None:
    columns = ("xc_id", "scientific_name", "recordist", "license")
    rows = {tuple(row[name] for name in columns) for pieces in season.values() for row in pieces}
    with (PICTURES / "CREDITS.csv").open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream, lineterminator="\n").writerows([columns, *sorted(rows)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", type=Path)
    table, birdid = parser.parse_args().table, [sys.executable, "-m", "birdid"]
    PICTURES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as temporary, sync_playwright() as playwright:
        root = Path(temporary)
        season = write_season(table, root)
        predict = ["predict", "season", "--sites", "sites.csv", "--model", "birdid-mini", "-o", "results"]
        subprocess.run([*birdid, *predict], cwd=root, check=True)
        with open_evidence(root / "results") as evidence:
            clip = review(evidence, season)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport={"width": 1280, "height": 720})
        tab.set_default_timeout(120_000)
        command = [*birdid, "review", "results", "--no-browser"]
        with subprocess.Popen(command, cwd=root, stderr=subprocess.PIPE, text=True) as server:
            try:
                take_pictures(tab, server.stderr.readline().split()[-1], clip)
            finally:
                server.kill()
    write_credits(season)


if __name__ == "__main__":
    main()
