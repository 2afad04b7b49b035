"""What `birdid predict` shows and how it ends, and the same from Python."""

import datetime
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import msgspec
import numpy as np
import onnxruntime
import pytest

import birdid
from birdid.errors import UsageError
from birdid.evidence.rule import open_evidence
from birdid.models import catalog
from birdid.models.file import write_model
from birdid.store.reader import open_results
from birdid.store.thresholds import Threshold, write_thresholds
from birdid.survey.predict import predict
from birdid.taxonomy.species import HUMAN_SPEECH, Species
from tests.tones import BLACKBIRD, CARDINAL, GREAT_TIT, tone

COLUMNS = "file,start_s,end_s,scientific_name,common_name,confidence,site,start_time"


@pytest.fixture
def chorus(season):
    season.add("a.wav", tone(BLACKBIRD, 9, end_s=6) + tone(GREAT_TIT, 9, start_s=6, level=0.05))
    return season


def names(season, *options):
    return set(season.parse(season.pipe(*options).out, "common_name"))


def test_a_pipe_gets_only_the_rows_and_no_file_is_written(chorus, monkeypatch):
    monkeypatch.chdir(chorus.root)
    outcome = chorus.pipe()
    assert (outcome.code, outcome.out.splitlines()[0], len(outcome.out.splitlines())) == (0, COLUMNS, 4)
    assert "tones, which knows 3 species" in outcome.err
    assert "on the CPU" in outcome.err
    assert [path.name for path in chorus.root.rglob("*")] == ["audio", "a.wav"]


def test_a_terminal_gets_a_table(chorus, monkeypatch):
    chorus.add("b.wav", tone(CARDINAL))
    chorus.add("c.wav", tone(CARDINAL, level=0))
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    lines = [" ".join(line.split()) for line in chorus.pipe("--lat", 52, "--lon", 4).out.splitlines()]
    for text in ("Turdus merula 1.00 0:00-0:06", "cardinalis 1.00 unexpected 0:00-0:03", "no bird"):
        assert any(text in line for line in lines), lines


def test_a_reader_that_leaves_early_causes_no_traceback(chorus):
    process = chorus.start()
    process.stdout.close()
    with process:
        assert process.stderr.read() == ""


def test_a_short_run_imports_nothing_heavy(chorus):
    err = chorus.start(env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).communicate()[1]
    imported = {line.rpartition("|")[2].strip() for line in err.splitlines()}
    assert "onnxruntime.capi" in imported
    assert not imported & {"onnx", "av", "soundfile", "distributed", "torch"}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("missing.wav",), "missing.wav: no such file"),
        (("--min-confidence", 25), "from 0 to 1"),
        (("--overlap", 3), "overlap must be"),
        (("--week", 17, "--rtype=table"), "birdid export FOLDER --format raven"),
        (("--channel", "left"), "channel must be"),
        (("--workers", 0), "--workers must be"),
        (("--top", 0), "--top must be"),
        (("--device", "tpu"), "auto, cpu or cuda"),
        (("--model", "nonesuch"), "no model"),
        (("--locale", "fi"), "no names in 'fi'"),
        (("--species", "missing.txt"), "missing.txt: no such file"),
        (("--scheduler", "tcp://127.0.0.1:1", "--workers", 2), "the cluster decides"),
    ],
)
def test_wrong_usage(chorus, options, cause):
    assert cause in chorus.run(*options, code=2).err
    assert not chorus.results.exists()


def test_a_folder_without_recordings(season):
    assert "no recordings in" in season.run(code=2).err


def test_an_empty_folder_among_others_is_named(chorus):
    (chorus.root / "card2").mkdir()
    assert f"No recordings in {chorus.root / 'card2'}\n" in chorus.run(chorus.root / "card2").err


def test_a_tables_name_is_no_results_folder(chorus):
    outcome = chorus.pipe("-o", chorus.root / "out.csv")
    assert (outcome.code, "need a folder" in outcome.err) == (2, True)
    assert not (chorus.root / "out.csv").exists()


def test_many_files_without_a_folder_are_told_of_it(season):
    for number in range(50):
        season.add(f"{number}.wav", tone(BLACKBIRD, 0.5))
    assert "add --output" in season.pipe().err.splitlines()[0]
    assert "add --output" not in season.run().err


def test_a_models_many_credits_do_not_bury_its_facts(cli):
    assert len(cli("models", "info", catalog.BUNDLED).out) < 2000


@pytest.mark.skipif("CUDAExecutionProvider" in onnxruntime.get_available_providers(), reason="has a GPU")
def test_an_absent_gpu_is_an_error(chorus):
    assert "no GPU" in chorus.run("--device", "cuda", code=2).err


def test_a_cluster_without_dask_is_one_line(chorus):
    script = "import sys; sys.modules['distributed'] = None; from birdid.cli.app import main; main()"
    arguments = ["predict", chorus.audio, "--model", chorus.model, "--scheduler", "tcp://127.0.0.1:1"]
    done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
    [line] = done.stderr.splitlines()
    assert (done.returncode, line.endswith('pip install ".[cluster]"')) == (1, True)


def test_the_summary_offers_a_worldwide_model_until_one_is_chosen(chorus, cli):
    assert cli("predict", chorus.audio).err.splitlines()[-1].endswith("birdid models install birdnet-2.4")
    catalog.use(catalog.BUNDLED)
    assert "birdnet" not in cli("predict", chorus.audio).err


def test_a_folder_goes_on_with_the_model_that_began_it(chorus, cli):
    chorus.run()
    chorus.add("b.wav")
    assert "Model: tones" in cli("predict", chorus.audio, "-o", chorus.results).err
    chorus.model = shutil.copy(chorus.model, chorus.root / "mine.onnx")
    chorus.run()
    chorus.model.unlink()
    outcome = cli("predict", chorus.audio, "-o", chorus.results)
    assert (outcome.code, "the model tones, which cannot be found" in outcome.err) == (2, True)


def test_the_range_threshold_and_a_list_need_no_new_inference(season, analysed):
    season.add("a.wav", tone(CARDINAL, level=0.05))
    place, listed = ("--lat", 52, "--lon", -25), season.write("list.txt", "norcar")  # It is rare there.
    for options, unexpected in (((), 1), (("--range-threshold", 0.005), 0), (("--species", listed), 0)):
        season.run(*place, *options, "--top", 1)
        assert (len(season.table("unexpected")), len(season.table("detections"))) == (
            unexpected,
            1 - unexpected,
        )
    assert (season.table("ranking", "unexpected"), len(analysed)) == (["False"], 1)


def test_the_summary_names_the_zone_and_what_was_skipped(season):
    season.add("20240501_050000.wav")
    season.put("card.zip", b"PK\x03\x04" + bytes(100))
    season.results = season.audio / "results"
    season.run()
    said = season.run("--lat", -27.5, "--lon", 153).err
    assert "Time zone: Australia/Brisbane (from the position)" in said
    assert "Skipped 1 file" in said
    assert season.table("files", "timezone") == ["Australia/Brisbane"]


def test_verdicts_reach_the_tables_and_the_summary(chorus):
    chorus.run()
    with open_evidence(chorus.results) as evidence:
        evidence.label(evidence.results.files[0].recording_id, 6, 9, GREAT_TIT, "wrong")
    assert "2 detections of 1 species" in chorus.run("--top", 2).err
    assert "Great Tit" not in chorus.table("detections", "common_name") + chorus.table(
        "ranking", "common_name"
    )


def test_sites_without_files_and_their_other_columns_are_kept(season):
    season.add("A/a.wav")
    season.run(*season.sites("site,lat,lon,Habitat\nA,52,4,wood\nB,53,4,marsh\n"))
    with open_results(season.results) as results:
        assert [(site.name, site.covariates["Habitat"]) for site in results.sites()] == [
            ("A", "wood"),
            ("B", "marsh"),
        ]


def test_a_table_that_is_open_in_excel_is_named(chorus, monkeypatch):
    def refuse(path, target):
        raise PermissionError(13, "Permission denied", str(path))

    chorus.run()
    monkeypatch.setattr(Path, "replace", refuse)
    said = chorus.run(code=1).err
    assert all(text in said for text in (".csv could not be written", "Excel", "The scores are kept"))


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_names_that_are_no_text_break_nothing(season):
    source = season.add("a.wav")
    for name in (b"M\xe9sange/a.wav", b"\xfe the copy of a.wav"):
        season.put(os.fsdecode(name), source.read_bytes())
    for name in (b"two\nlines_20240501_050000.wav", b"\xff_20240502_050000.wav"):
        season.put(os.fsdecode(name), source.read_bytes()[:-2000])
    season.put(os.fsdecode(b"\xe9mpty.wav"), b"")
    source.unlink()
    season.results = season.root / os.fsdecode(b"r\xe9sultats")
    for options in (("-o", season.results, "--top", "1"), ("-o", season.results), ()):
        process = season.start(*options, errors="replace")
        out, err = process.communicate()
        assert (process.returncode, "Traceback" in err) == (1, False)
    assert (len(season.table("files")), len(season.table("detections")), len(season.parse(out))) == (5, 3, 3)


def test_voices_are_no_species_but_are_kept_for_the_privacy_screen(season):
    season.add("a.wav", tone(HUMAN_SPEECH))
    assert "No detections" in season.run("--top", 5).err
    assert "Human vocal" not in season.table("ranking", "common_name")
    with open_results(season.results) as results:
        assert [span[:2] for span in results.voices(results.files[0])] == [(0, 3)]


def test_no_detections_come_with_a_reason(season):
    season.add("a.wav", np.zeros(48_000))
    outcome = season.pipe()
    assert (outcome.code, outcome.out) == (0, COLUMNS + "\n")
    assert "Silent: 1 of 1 file" in outcome.err
    season.add("a.wav", tone(BLACKBIRD, level=0.035))
    assert re.search(r"best score is 0.0\d, for Eurasian Blackbird", season.pipe().err)
    assert "matches none" in season.pipe("--species", season.write("list.txt", "Strix aluco")).err
    season.add("a.wav", tone(BLACKBIRD))
    assert "signs of the position" in season.pipe("--lat", 52, "--lon", -104).err


@pytest.mark.parametrize(
    "name", ["Turdus merula_Eurasian Blackbird", "eurbla", "Eurasian Blackbird", "Turdus merula"]
)
def test_a_species_by_any_of_its_names(chorus, name):
    assert names(chorus, "--species", chorus.write("list.txt", name)) == {"Eurasian Blackbird"}


def test_an_untidy_species_list_with_a_typo(chorus):
    outcome = chorus.pipe(
        "--species", chorus.write("list.txt", "\ufeff  great TIT \r\n\r\nTurdus merulla\r\n")
    )
    assert chorus.parse(outcome.out, "common_name") == ["Great Tit"]
    [complaint] = [line for line in outcome.err.splitlines() if "merulla" in line]
    assert "row 3" in complaint
    assert "Turdus merula" in complaint


@pytest.mark.parametrize(
    ("known", "listed", "counts"),
    [
        ("Charadrius dubius", "Thinornis dubius", True),
        ("Thinornis dubius", "Charadrius dubius", True),
        ("Astur atricapillus", "Accipiter gentilis", False),
    ],
)
def test_a_list_follows_a_change_of_genus_but_not_the_wrong_half_of_a_split(chorus, known, listed, counts):
    model = catalog.load(chorus.model)
    card = msgspec.structs.replace(model.card, species=(Species(known), *model.card.species[1:]))
    chorus.model = chorus.root / "renamed.onnx"
    write_model(chorus.model, card, model.parts())
    outcome = chorus.pipe("--species", chorus.write("list.txt", listed))
    assert chorus.parse(outcome.out, "scientific_name") == [known] * 2 * counts
    assert counts or listed in outcome.err


def test_an_empty_species_list_is_refused(chorus):
    assert "is empty" in chorus.run("--species", chorus.write("list.txt", "\n"), code=2).err


def test_common_names_follow_the_locale(chorus):
    assert names(chorus, "--locale", "de") == {"Amsel", "Kohlmeise"}
    assert names(chorus, "--locale", "de", "--species", chorus.write("list.txt", "Amsel")) == {"Amsel"}


def test_last_seasons_thresholds(chorus):
    chorus.run()
    with open_results(chorus.results) as results:
        path = chorus.results / "thresholds.csv"
        rows = [Threshold("Parus major", threshold=0.9), Threshold("Turdus merula")]
        write_thresholds(path, rows, "tones", results.settings.model_checksum)
    assert names(chorus, "--thresholds", chorus.results) == {"Eurasian Blackbird"}
    typed = chorus.write("mine.csv", "Species;Threshold\nGreat Tit;0,3\n")
    assert names(chorus, "--thresholds", typed, "--min-confidence", 1) == {"Great Tit"}
    path.write_text(path.read_text("utf-8").replace("sha256:", "sha256:0"), "utf-8")
    assert "do not hold for tones" in chorus.run("--thresholds", path, code=2).err


def test_ranking_a_whole_recording_with_and_without_its_place(season):
    season.add("a.wav", tone(CARDINAL, level=0.07) + tone(GREAT_TIT, level=0.06))
    assert season.parse(season.pipe("--top", 2).out, "rank", "common_name") == [
        *(("1", "Northern Cardinal"), ("2", "Great Tit"))
    ]
    season.run("--top", 2, "--lat", 52, "--lon", 4)
    assert season.table("ranking", "common_name", "unexpected") == [
        *(("Great Tit", "False"), ("Northern Cardinal", "True"))
    ]
    season.run()
    assert "ranking.csv" not in season.tables()


def test_a_dry_run_shows_what_was_understood_and_writes_nothing(season):
    season.add("A/SMM1_20240501_050000.wav")
    season.put("A/empty.wav", b"")
    sites = season.sites("site,lat,lon,timezone\nA,52,4,Europe/Paris\n")
    outcome = season.run("--dry-run", *sites, code=1)
    assert not season.results.exists()
    assert "Analysing 2 files (3.0 s) would take" in outcome.err
    season.run(*sites, code=1)
    assert season.parse(outcome.out) == season.table("files")

    before = (season.results / "scores.sqlite").read_bytes()
    (season.audio / "A/empty.wav").unlink()
    assert "Analysing 0 files" in season.run("--dry-run").err
    assert (season.results / "scores.sqlite").read_bytes() == before


def test_a_dry_run_on_a_terminal_lists_the_sites(season, monkeypatch):
    season.add("A/SMM1_20240501_050000.wav")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    out = season.pipe("--dry-run", *season.sites("site,lat,lon\nA,52,4\n")).out
    assert all(text in out for text in ("2024-05-01 05:00:00", "52, 4"))


def test_from_python(chorus, capsys):
    steps = []
    with birdid.predict(
        chorus.audio,
        model=chorus.model,
        lat=52.1,
        lon=4.5,
        date=datetime.date(2026, 5, 3),
        time=datetime.time(5, 30),
        species=["eurbla"],
        progress=lambda done, total: steps.append(done / total),
    ) as found:
        assert [row["start_time"] for row in found.table()] == [
            f"2026-05-03T05:30:0{second}+02:00" for second in (0, 3)
        ]
        assert [one.species for one in found.ranked()] == [BLACKBIRD]
        assert found.file_table()[0]["duration_s"] == 9
        assert repr(found) == "<2 detections by tones in 1 files, 0 failed>"
    assert (steps[-1], capsys.readouterr()) == (1, ("", ""))
    with pytest.raises(UsageError, match="latitude"):
        predict(chorus.audio, model=chorus.model, lat=95, lon=0)
