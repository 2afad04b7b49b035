import math
import zipfile

import pytest
from dwca.read import DwCAReader

from birdid.evidence.rule import open_evidence
from birdid.store.scores import Site
from birdid.taxonomy.species import Species
from tests.evidence.conftest import ROBIN
from tests.tones import BLACKBIRD, CARDINAL, GREAT_TIT

PLACES = {"Marsh": (52.123456, -4.567891), "Eyrie": (52.274321, -4.438765)}


def terms(row):
    return {term.rpartition("/")[2]: cell for term, cell in row.data.items()}


def archive(survey, *options):
    """Its events, and its occurrences with their events' terms, as python-dwca-reader reads them."""
    survey.export("dwca", *options)
    with DwCAReader(str(survey.out / "dwca.zip")) as reader:
        rows = list(reader)
        return [terms(row) for row in rows], [
            terms(row) | terms(one) for row in rows for one in row.extensions
        ]


def text_of(survey):
    with zipfile.ZipFile(survey.out / "dwca.zip") as zipped:
        return "".join(zipped.read(name).decode() for name in zipped.namelist())


def add(survey, site, day, heard):
    latitude, longitude = PLACES[site]
    start = f"2024-05-0{day}T05:00+01:00"
    survey.add(f"{site}/card{day}.wav", heard, 60, start, site=site, latitude=latitude, longitude=longitude)


@pytest.fixture
def season(survey):
    survey.describe(sites=tuple(Site(name, covariates={"Habitat": f'{name} "edge"'}) for name in PLACES))
    add(survey, "Eyrie", 1, [(0, BLACKBIRD, 0.9), (3, GREAT_TIT, 0.8)])
    add(survey, "Eyrie", 2, [(0, BLACKBIRD, 0.9), (3, CARDINAL, 0.9)])
    add(survey, "Marsh", 1, [(0, BLACKBIRD, 0.7), (6, BLACKBIRD, 0.6), (9, GREAT_TIT, 0.5)])
    with open_evidence(survey.folder, reviewer="Ann") as evidence:
        evidence.label("Eyrie/card1.wav", 3, 6, GREAT_TIT, comment="nest in the old oak")
        evidence.label("Marsh/card1.wav", 6, 9, BLACKBIRD, call_type="song")
        evidence.label("Marsh/card1.wav", 9, 12, GREAT_TIT, "other", ROBIN)
        evidence.label("Marsh/card1.wav", 20, 22, Species("Mystery call", "Mystery call"))
    return survey


def test_by_default_only_what_a_person_heard(season):
    events, found = archive(season)
    assert len(events) == 3
    assert sorted((one["locationID"], one["scientificName"], one["identifiedBy"]) for one in found) == [
        ("Eyrie", "Parus major", "Ann | tones (version 1)"),
        ("Marsh", "Erithacus rubecula", "Ann"),
        ("Marsh", "Turdus merula", "Ann | tones (version 1)"),
    ]
    wanted = {
        **{"basisOfRecord": "MachineObservation", "identificationVerificationStatus": "confirmed"},
        **{"eventDate": "2024-05-01T05:00:06+01:00", "sampleSizeValue": "1.0", "sampleSizeUnit": "minute"},
        **{"decimalLatitude": "52.12", "decimalLongitude": "-4.57", "behavior": "song", "class": "Aves"},
        **{"habitat": 'Marsh "edge"', "samplingProtocol": "passive acoustic monitoring"},
    }
    assert any(wanted.items() <= one.items() for one in found)


def test_it_leaks_nothing_and_states_its_uncertainty(season):
    events, _ = archive(season)
    text = text_of(season)
    assert not any(secret in text for secret in ("52.123", "4.567", ".wav", "card1", "oak", season.root.name))
    for event in events:
        latitude, longitude = PLACES[event["locationID"]]
        north, east = float(event["decimalLatitude"]) - latitude, float(event["decimalLongitude"]) - longitude
        error_m = 111_300 * math.hypot(north, east * math.cos(math.radians(latitude)))
        assert error_m < int(event["coordinateUncertaintyInMeters"]) < 1000
    assert archive(season, "--exact-positions")[0][0]["decimalLatitude"] in ("52.123456", "52.274321")


def test_ids_outlast_more_cards_more_verdicts_and_other_options(season):
    def ids(*options):
        return {
            (one["eventID"], one["occurrenceID"], one["scientificName"])
            for one in archive(season, *options)[1]
        }

    before = ids()
    add(season, "Marsh", 3, [(0, BLACKBIRD, 0.9)])
    season.judge("right")
    after = ids("--evidence", "any", "--blur", "Marsh")
    assert before < after
    assert len({one[1] for one in after}) == len(after) == 6


def test_a_blurred_species_cannot_be_found_through_other_records(season):
    latitude, longitude = PLACES["Eyrie"]
    season.add("day 3/a.wav", start="2024-05-03T05:00", latitude=latitude, longitude=longitude)
    events, found = archive(season, "--blur", "Great Tit", "--evidence", "any")
    places = {(one["locationID"], one["decimalLatitude"], one["decimalLongitude"]) for one in events}
    assert places == {("Marsh", "52.12", "-4.57"), ("", "52.3", "-4.4")}
    assert not any(secret in text_of(season) for secret in ("Eyrie", "52.27", "4.44"))
    [tit] = [one for one in found if one["scientificName"] == "Parus major"]
    assert int(tit["coordinateUncertaintyInMeters"]) > 5000


def test_species_and_sites_can_be_left_out(season):
    with open_evidence(season.folder) as evidence:
        evidence.label("Marsh/card1.wav", 30, 33, Species("Strix aluco sylvatica", "British Tawny Owl"))
    listed = season.root / "sensitive.txt"
    listed.write_text("European Robin\nTawny Owl\n")
    events, found = archive(season, "--leave-out", listed, "--leave-out", "eyrie")
    assert (len(events), [one["scientificName"] for one in found]) == (1, ["Turdus merula"])
    assert not any(secret in text_of(season) for secret in ("Eyrie", "Erithacus", "Strix", "52.27"))


@pytest.mark.parametrize("option", ["--blur", "--leave-out"])
def test_a_mistyped_sensitive_name_publishes_nothing(season, option):
    listed = season.root / "sensitive.txt"
    listed.write_text("Great Titt\n")
    assert [season.run("dwca", option, name).code for name in ("Eyry", listed)] == [2, 2]
    assert season.written() == []


def test_the_metadata_that_gbif_requires(season, cli):
    assert "GBIF also needs --creator and --license" in season.export("dwca").err
    path = season.root / "birds.zip"
    given = "--title", "Owls & <others>", "--creator", "Ann Lee <ann@example.org>", "--license", "CC BY"
    assert cli("export", season.folder, "-f", "dwca", "-o", path, *given).code == 0
    with DwCAReader(str(path)) as reader:
        dataset = reader.metadata.find("dataset")
    assert dataset.findtext("title") == "Owls & <others>"
    assert dataset.findtext("contact/electronicMailAddress") == "ann@example.org"
    assert dataset.findtext("creator/individualName/surName") == "Ann Lee"
    assert "/by/4.0/" in dataset.find("intellectualRights/para/ulink").get("url")
    assert season.run("dwca", "--license", "mine").code == 2
