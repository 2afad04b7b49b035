"""Times the workspace in Chromium, on the made-up survey of evidence.py. Linux only.

    python benchmarks/workspace.py [--detections 1000000] [--verdicts 30] [--keep FOLDER]

Every recording is one and the same file of noise, so its audio is in the system's cache. A verdict is timed
in the page, from the key until the next clip's picture is there and its sound is started. The
server's CPU time includes what it does after that, to prepare later clips.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import soundfile
from evidence import write_results
from playwright.sync_api import Page, sync_playwright

RATE, FILE_S = 48_000, 900
LISTEN_MS = 1000

TIME_VERDICT = """(key) => new Promise((resolve) => {
    const began = performance.now();
    const panel = document.querySelector(".clip-panel");
    const before = panel.dataset.clip;
    new MutationObserver((_, observer) => {
        if (panel.dataset.clip === before || !panel.querySelector(".viewer.playing")) return;
        observer.disconnect();
        resolve(performance.now() - began);
    }).observe(panel, {attributes: true, subtree: true});
    document.body.dispatchEvent(new KeyboardEvent("keydown", {key, bubbles: true}));
})"""


def cpu_s(process: subprocess.Popen) -> float:
    user, system = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def row(step: str, wall: str, cpu_ms: float) -> None:
    print(f"| {step} | {wall} | {cpu_ms:,.0f} |", flush=True)


def time_verdicts(tab: Page, server: subprocess.Popen, step: str, count: int) -> None:
    tab.wait_for_selector(".clip-panel[aria-busy=false]")
    tab.wait_for_timeout(2 * LISTEN_MS)
    times, before = [], cpu_s(server)
    for number in range(count):
        times.append(tab.evaluate(TIME_VERDICT, "yyn"[number % 3]))
        tab.wait_for_timeout(LISTEN_MS)
    row(step, f"{median(times):.0f}, at most {max(times):.0f}", (cpu_s(server) - before) * 1000 / count)


def measure(folder: Path, verdicts: int) -> None:
    print("| Step | Time (ms) | Server's CPU (ms) |\n|---|--:|--:|")
    command = [sys.executable, "-m", "birdid", "review", folder, "--no-browser"]
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        tab.set_default_timeout(120_000)
        began = time.perf_counter()
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
            try:
                url = server.stderr.readline().split()[-1]
                row(
                    "From the command to its address",
                    f"{(time.perf_counter() - began) * 1000:,.0f}",
                    cpu_s(server) * 1000,
                )
                began, before = time.perf_counter(), cpu_s(server)
                tab.goto(url)
                tab.wait_for_selector(".cell")
                row(
                    "From there to the overview",
                    f"{(time.perf_counter() - began) * 1000:,.0f}",
                    (cpu_s(server) - before) * 1000,
                )
                tab.keyboard.press("Enter")
                time_verdicts(tab, server, "From a verdict to the next clip, confirming", verdicts)
                tab.goto(f"{url}#/sample?species=Genus+species0")
                tab.wait_for_selector(".calibration")
                time_verdicts(tab, server, "The same, sampling the commonest species", verdicts)
            finally:
                server.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--detections", type=int, default=1_000_000)
    parser.add_argument("--verdicts", type=int, default=30)
    parser.add_argument("--keep", type=Path, help="a folder for the survey, which a later run uses again")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        root = (options.keep or Path(temporary)).resolve()
        if not (root / "results").exists():
            root.mkdir(parents=True, exist_ok=True)
            noise = np.random.default_rng(0).integers(-300, 300, RATE * FILE_S, np.int16)
            soundfile.write(root / "noise.wav", noise, RATE)
            write_results(root / "results", options.detections, audio=root / "noise.wav")
        measure(Path(shutil.copytree(root / "results", Path(temporary) / "reviewed")), options.verdicts)


if __name__ == "__main__":
    main()
