"""`birdid search` and `birdid learn` on a large season, as whole processes. Linux only.

python benchmarks/learning_speed.py WORK_FOLDER [--model birdnet-2.4] [--hours 100 1000]

The season repeats the scores and embeddings of 43 real minutes, in files of ten minutes. 1,000 hours take
1.4 GB in WORK_FOLDER, which is emptied again.
"""

import argparse
import datetime
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
EXAMPLE = DATA / "frogs-insects" / "audio" / "spring-peeper-2.opus"
SPECIES, VERDICTS, SITES, FILE_S = 50, 20, 10, 600


def write_season(work: Path, model: str, hours: int) -> None:
    import numpy as np
    from msgspec.structs import replace

    import birdid
    from birdid.evidence.rule import open_evidence
    from birdid.evidence.survey_windows import SurveyWindows
    from birdid.inference.embeddings import Quantised
    from birdid.sites.context import RecordingContext
    from birdid.store.labels import Label
    from birdid.store.reader import open_results
    from birdid.store.scores import RANK, Entry, Store
    from birdid.store.species_index import update_index

    birdid.predict(DATA / "passive" / "kenya" / "audio", model=model, output=work / "real").close()
    (work / "season").mkdir()
    rng, store = np.random.default_rng(0), Store(work / "season")
    with open_results(work / "real") as real, store.transaction():
        windows = SurveyWindows(real)
        block, window_ms = windows.read(np.arange(len(windows))), round(real.card.window_s * 1000)
        minutes = [(real.store.scores(file.id), block.file == at) for at, file in enumerate(windows.files)]
        store.describe(real.card, real.settings)
        for number in range(hours * 3600 // FILE_S):
            start = datetime.datetime(2026, 4, 1) + datetime.timedelta(minutes=30 * (number // SITES))
            context = RecordingContext(start=start, date=start.date(), site=f"site{number % SITES}")
            entry = Entry(0, str(work / f"{number}.wav"), recording_id=str(number), status="ok")
            entry = replace(entry, context=context, duration_s=FILE_S, sample_rate=48_000, channels=1)
            scores, rows = [], []
            for minute, choice in enumerate(rng.integers(len(minutes), size=FILE_S // 60)):
                own = minutes[choice][0][minutes[choice][0]["start_ms"] < 60_000].copy()
                own["start_ms"] += minute * 60_000
                own["end_ms"] += minute * 60_000
                scores.append(own)
                rows.append(np.resize(np.flatnonzero(minutes[choice][1]), 60_000 // window_ms))
            vectors = Quantised(*(part[np.concatenate(rows)] for part in block.vectors))
            start_ms = np.arange(len(vectors.scale)) * window_ms
            store.save_embeddings(entry, [(start_ms, start_ms + window_ms, vectors)])
            store.save(entry)
            store.save_scores(entry.id, np.concatenate(scores).astype(own.dtype), np.empty(0, RANK))
    update_index(store)
    with open_results(work / "season") as results, results.store.transaction():
        results.store.save_order(*results.order)

    with open_evidence(work / "season") as evidence:
        files = evidence.results.files[:200]
        rows = np.concatenate([evidence.results.scores(file) for file in files])
        rows["file"] = np.repeat(range(len(files)), [len(evidence.results.scores(file)) for file in files])
        labels = []
        for index in np.argsort(-np.bincount(rows["species"]))[:SPECIES]:
            own = rng.choice(rows[rows["species"] == index], VERDICTS, replace=False)
            for place, (file, start_s, end_s, *_) in enumerate(np.sort(own, order="confidence").tolist()):
                span = {"recording_id": files[file].recording_id, "start_s": start_s, "end_s": end_s}
                verdict = "right" if place >= VERDICTS / 2 else "wrong"
                labels.append(Label(**span, species=evidence.species[index], verdict=verdict, picked="learn"))
        evidence.add(labels)


def question_times(folder: Path) -> tuple[float, float]:
    """This thread's and the scanner's CPU time for the first questions; this thread's slowest after that."""
    from birdid.evidence.rule import open_evidence
    from birdid.training.transfer.questions import Questions

    with open_evidence(folder) as evidence:
        species, began = evidence.presence()[0].species, time.process_time()
        questions = Questions(evidence)
        hit, later = questions.next(species)[0], []
        first = time.process_time() - began
        for _ in range(4):
            began = time.thread_time()
            evidence.label(hit.file.recording_id, hit.start_s, hit.end_s, species, picked="learn")
            hit = questions.next(species)[0]
            later.append(time.thread_time() - began)
    return first, max(later)


def apart(function, *arguments):
    """In another process, because a child's peak memory starts from its parent's."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def measured(*arguments: object) -> str:
    began = time.perf_counter()
    command = [sys.executable, "-m", "birdid", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    seconds = time.perf_counter() - began
    return f"{seconds:.1f} | {usage.ru_utime + usage.ru_stime:.1f} | {usage.ru_maxrss // 1024}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--model", default="birdnet-2.4")
    parser.add_argument("--hours", type=int, nargs="+", default=[100, 1000])
    parser.add_argument("--keep", action="store_true", help="Leave the last season, for profiling.")
    options = parser.parse_args()
    season = options.work / "season"
    print("| Hours | Command | Time (s) | CPU time (s) | Peak memory (MB) |\n|--:|---|--:|--:|--:|")
    for hours in options.hours:
        shutil.rmtree(season, ignore_errors=True)
        apart(write_season, options.work, options.model, hours)
        commands = {
            "`search`, like a window of the season": ("search", season, "--like", "0.wav", "--start", 3),
            "`search`, like another file": ("search", season, "--like", EXAMPLE, "--start", 1, "--end", 3),
            f"`learn`, {SPECIES} species": ("learn", season),
            "`learn --undo`": ("learn", season, "--undo"),
        }
        for title, arguments in commands.items():
            print(f"| {hours:,} | {title} | {measured(*arguments)} |", flush=True)
        first, later = apart(question_times, season)
        print(f"| {hours:,} | The first questions | | {first:.1f} | |")
        print(f"| {hours:,} | Those after a verdict | | {later:.2f} | |", flush=True)
    if not options.keep:
        shutil.rmtree(season)


if __name__ == "__main__":
    main()
