"""The commands in the docs, run as they are written on a small made-up survey."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import soundfile
import typer

from birdid.cli.app import COMMANDS, build_app
from birdid.evidence.rule import open_evidence
from birdid.models.catalog import models_folder, use
from birdid.taxonomy.species import Species
from tests import tones
from tests.evidence.conftest import judge
from tests.tones import BLACKBIRD, CARDINAL, GREAT_TIT, tone, tone_model

ROOT = Path(__file__).resolve().parents[1]
PAGES = sorted([*ROOT.glob("*.md"), ROOT / "weights" / "README.md", *ROOT.glob("docs/*.md")])
# These need a network, a person, a cluster or minutes. They have tests of their own, and here only parse.
NOT_RUN = re.compile(
    r"birdid (download|review|train|ensemble|models install)|--scheduler|shared/|birdclef/|blend\.onnx"
)
OWL = Species("Strix aluco", "Tawny Owl", "tawowl1")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).splitlines()
    return [line for line in lines if line.startswith("birdid ")]


def parse(arguments):
    command = typer.main.get_command(build_app(arguments[0]))
    while hasattr(command, "commands"):
        command, arguments = command.commands[arguments[0]], arguments[1:]
    command.make_context("birdid", arguments)


def answer_first_clip(queue):
    queue.write_text(re.sub(r"([a-z]),,", r"\1,right,", queue.read_text("utf-8"), count=1), "utf-8")


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(tones.HERTZ, OWL, 4000)
    shutil.copytree(ROOT / "examples", "examples")
    birds = (BLACKBIRD, GREAT_TIT, CARDINAL, OWL)
    for folder in ("recordings", "season/card01", "season/card02", "next-season", "audio", "data"):
        Path(folder).mkdir(parents=True)
        for number, bird in enumerate(birds):
            soundfile.write(
                f"{folder}/2026040{number + 1}_050000.wav", tone(bird, 6 + len(folder) / 10), 16_000
            )
    soundfile.write("frog.wav", tone(OWL), 16_000)
    soundfile.write("dawn.wav", tone(BLACKBIRD), 16_000)
    rows = [f"2026040{number + 1}_050000.wav,{bird.scientific_name}" for number, bird in enumerate(birds)]
    splits = (f"{row},{split}" for row, split in zip(rows, ["train", "valid"] * 2, strict=True))
    Path("data/recordings.csv").write_text("\n".join(["path,scientific_name,split", *splits]))
    Path("labels.csv").write_text("\n".join(["file,species,start_s,end_s", *(f"{row},0,3" for row in rows)]))
    Path("birdnet-results").mkdir()
    Path("birdnet-results/all.csv").write_text(
        f"File,Scientific name,Start (s),End (s),Confidence\n{rows[0]},0,3,0.9"
    )
    Path("sites.csv").write_text(blocks(ROOT / "docs" / "tutorial.md", "csv")[0].replace("Marsh", "North"))
    for path in (Path("mine.onnx"), Path("blend"), models_folder() / "birdnet-2.4.onnx"):
        tone_model(path, species=tuple(tones.HERTZ), locale="nl")
    use("birdnet-2.4")


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.stem)
def test_the_commands_of_a_page_work_in_their_order(page, workspace, cli):
    lines = commands(page)
    if not any("-o results" in line and "--dry-run" not in line for line in lines):
        assert cli("predict", "season", "--sites", "sites.csv", "-o", "results").code == 0
    for line in lines:
        arguments = shlex.split(line, comments=True)[1:]
        parse(arguments.copy())
        if arguments[0] == "review":
            with open_evidence(arguments[1]) as evidence:
                judge(evidence, next(evidence.detections()), "right")
        if arguments[0] == "import":
            answer_first_clip(Path(arguments[2]))
        if not NOT_RUN.search(line):
            outcome = cli(*arguments)
            assert outcome.code == 0, f"{line}\n{outcome.err}"


def test_the_python_example_names_the_tinamou_without_torch():
    code = blocks(ROOT / "docs" / "python.md", "python")[0] + "import sys; assert 'torch' not in sys.modules"
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True, check=True)
    assert "Cinereous Tinamou" in done.stdout


@pytest.mark.parametrize("name", [name for names in COMMANDS.values() for name in names])
def test_each_help_has_an_example_that_parses(name, cli):
    examples = re.findall(r"Example: birdid (.*)", cli(name, "--help").out)
    assert examples
    for example in examples:
        parse(shlex.split(example.partition(">")[0]))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_files_and_headings(page):
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_commands_can_be_typed_in_the_stock_powershell(page):
    assert not re.findall(r".*&&.*|.*[&\\]$|^export .*", "".join(blocks(page, "sh")), re.MULTILINE)


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert not [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme]


def test_every_option_that_the_manual_names_exists():
    def options(command):
        flags = {flag for parameter in command.params for flag in parameter.opts + parameter.secondary_opts}
        return flags.union(*map(options, getattr(command, "commands", {}).values()))

    known = options(typer.main.get_command(build_app(None))) | {"--help"}
    # These also name the options of other programs.
    others = {"from-birdnet", "accuracy", "speed"}
    for page in ROOT.glob("docs/*.md"):
        if page.stem not in others:
            assert set(re.findall(r"`(--[a-z-]+)", page.read_text("utf-8"))) <= known, page.name
