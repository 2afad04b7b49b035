import datetime

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from birdid.errors import BirdidError, UsageError
from birdid.evidence.agreement import agreement
from birdid.evidence.rule import Evidence
from birdid.store.records import Filter
from birdid.taxonomy.names import with_call_type
from birdid.taxonomy.species import HUMAN_SPEECH, Species
from tests.evidence.conftest import ROBIN, judge, spaced, statuses
from tests.tones import BLACKBIRD, CARDINAL, GREAT_TIT

MAY_1, MAY_2 = "2026-05-01T05:00:00+02:00", "2026-05-02T05:00:00+02:00"


@pytest.fixture
def two_sites(survey):
    """63 blackbirds at Oak; at Fen 10 more, 2 tits, a cardinal out of range and a faint tit."""
    survey.add("a.wav", spaced(BLACKBIRD, np.linspace(0.26, 0.99, 63)), 4000, MAY_1, site="Oak")
    others = [(3, GREAT_TIT, 0.5), (9, GREAT_TIT, 0.6), (12, CARDINAL, 0.4), (15, GREAT_TIT, 0.05)]
    survey.add("b.wav", others + spaced(BLACKBIRD, np.linspace(0.3, 0.9, 10), 60), 4000, MAY_2, site="Fen")
    survey.add("c.wav", [], 60, MAY_2, site="Moor")
    return survey


def found(evidence, species, site=None, **more):
    return list(evidence.detections(Filter([species], site and [site], **more)))


def test_a_species_that_is_always_right_is_confirmed_and_elsewhere_probable(two_sites, evidence_of):
    evidence = evidence_of(two_sites)
    assert set(statuses(evidence).values()) == {"unchecked"}
    for detection in found(evidence, BLACKBIRD, "Oak"):
        judge(evidence, detection, "right")
    assert [statuses(evidence)[site, BLACKBIRD] for site in ("Oak", "Fen")] == ["confirmed", "probable"]
    calibration = evidence.calibration(BLACKBIRD)
    assert (calibration.threshold, calibration.keeps) == (0.25, 73)
    assert 0.93 < calibration.precision_low < 1


def test_verdicts_that_were_picked_best_first_make_nothing_probable(two_sites, evidence_of):
    evidence = evidence_of(two_sites)
    for detection in found(evidence, BLACKBIRD, "Oak"):
        judge(evidence, detection, "right", picked="confirm")
    assert statuses(evidence)["Fen", BLACKBIRD] == "unchecked"
    assert evidence.calibration(BLACKBIRD).precision_low is None
    for detection in found(evidence, BLACKBIRD, "Fen"):  # Now none is left that they could misrepresent.
        judge(evidence, detection, "right", picked="confirm")
    assert evidence.calibration(BLACKBIRD).threshold == 0.25
    assert evidence.calibration(BLACKBIRD).precision_low > 0.93


def test_ten_wrong_and_none_right_reject_a_species_everywhere(two_sites, evidence_of):
    evidence = evidence_of(two_sites)
    *nine, tenth = found(evidence, BLACKBIRD, "Oak")[:10]
    for detection in nine:
        judge(evidence, detection, "wrong")
    assert statuses(evidence)["Fen", BLACKBIRD] == "unchecked"
    last = judge(evidence, tenth, "wrong")
    assert [statuses(evidence)[site, BLACKBIRD] for site in ("Oak", "Fen")] == ["rejected", "rejected"]
    assert found(evidence, BLACKBIRD) == []
    two_sites.export("occupancy")
    assert "Turdus merula" not in (two_sites.out / "occupancy.csv").read_text("utf-8")
    assert len(list(evidence.detections(Filter([BLACKBIRD]), reviewed=False))) == 73
    evidence.change(last.id, verdict="right")
    assert [statuses(evidence)[site, BLACKBIRD] for site in ("Oak", "Fen")] == ["confirmed", "unchecked"]


def test_wrong_search_hits_that_the_model_never_named_reject_nothing(two_sites, evidence_of):
    evidence = evidence_of(two_sites)
    for start_s in range(0, 36, 3):
        evidence.label("c.wav", start_s, start_s + 3, BLACKBIRD, "wrong", picked="search")
    assert {status for (_, species), status in statuses(evidence).items() if species == BLACKBIRD} == {
        "unchecked"
    }


def test_a_site_whose_detections_are_all_wrong_is_rejected_and_unsure_ones_keep_it_open(
    two_sites, evidence_of
):
    evidence = evidence_of(two_sites)
    first, second = found(evidence, GREAT_TIT)
    judge(evidence, first, "wrong")
    doubt = judge(evidence, second, "unsure")
    assert statuses(evidence)["Fen", GREAT_TIT] == "unchecked"
    evidence.change(doubt.id, verdict="wrong")
    [cell] = evidence.cells(Filter([GREAT_TIT]))
    assert (cell.status, cell.detections, cell.wrong, cell.best_confidence) == ("rejected", 0, 2, None)


def test_a_clip_named_as_another_species_is_a_record_of_it(two_sites, evidence_of):
    evidence = evidence_of(two_sites)
    first, second = found(evidence, GREAT_TIT)
    judge(evidence, first, "other", ROBIN)
    judge(evidence, second, "other", HUMAN_SPEECH)
    two_sites.export("species")
    rows = two_sites.rows(
        "species.csv", "site", "scientific_name", "status", "detections", "right", "wrong", "first"
    )
    assert rows == [
        ("Fen", "Erithacus rubecula", "confirmed", "1", "1", "0", "2026-05-02T05:00:03+02:00"),
        ("Fen", "Turdus merula", "unchecked", "10", "0", "0", "2026-05-02T05:01:00+02:00"),
        ("Fen", "Parus major", "rejected", "0", "0", "2", ""),
        ("Oak", "Turdus merula", "unchecked", "63", "0", "0", MAY_1),
    ]
    assert two_sites.rows("unexpected/species.csv", "scientific_name") == [("Cardinalis cardinalis",)]
    two_sites.export("csv")
    assert ("Erithacus rubecula", "3.0", "confirmed") in two_sites.rows(
        "birdid_detections.csv", "scientific_name", "start_s", "status"
    )


def test_what_a_person_heard_outranks_threshold_range_and_rejection(two_sites, evidence_of):
    evidence = evidence_of(two_sites)
    judge(evidence, found(evidence, CARDINAL)[0], "right")
    evidence.label("b.wav", 15, 18, GREAT_TIT)
    evidence.label("c.wav", 1.5, 2, Species("Pool frog", "Pool frog"), call_type="chorus")
    evidence.label("c.wav", 7, 8, Species("pool FROG", "pool FROG"))
    evidence.reject(GREAT_TIT)
    strict = Filter(min_confidence=0.995, unexpected=False)
    assert [(one.species.name, one.start_s, one.confidence) for one in evidence.detections(strict)] == [
        ("Northern Cardinal", 12, 0.4),
        ("Great Tit", 15, 0.05),
        ("Pool frog", 1.5, 0),
        ("Pool frog", 7, 0),
    ]
    assert set(statuses(evidence, strict).values()) == {"confirmed"}
    assert len(found(evidence, GREAT_TIT)) == 1
    assert list(evidence.detections(strict._replace(last_date=datetime.date(2026, 5, 1)))) == []
    assert list(evidence.detections(strict._replace(sites=["Oak"]))) == []


def test_a_drawn_call_confirms_the_detection_around_it_and_is_not_counted_twice(two_sites, evidence_of):
    evidence = evidence_of(two_sites)
    evidence.label("b.wav", 3.5, 4.2, GREAT_TIT)
    evidence.label("b.wav", 9.5, 10, GREAT_TIT, "wrong")
    assert [(one.start_s, one.verdict) for one in found(evidence, GREAT_TIT)] == [(3, "right"), (9, None)]


def test_hearing_a_call_type_is_hearing_its_species(two_sites, evidence_of):
    evidence = evidence_of(two_sites)
    evidence.label("c.wav", 0, 3, with_call_type(GREAT_TIT, "song"))
    assert statuses(evidence)["Moor", GREAT_TIT] == "confirmed"


def test_a_species_off_the_list_counts_where_a_person_heard_it(two_sites, evidence_of):
    two_sites.describe(species_list=(two_sites.card.species.index(BLACKBIRD),))
    evidence = evidence_of(two_sites)
    evidence.label("b.wav", 3, 6, GREAT_TIT)
    assert [(one.start_s, one.confidence) for one in found(evidence, GREAT_TIT)] == [(3, 0.5)]


def test_a_table_of_thresholds_from_another_survey_holds_and_claims_nothing(two_sites, evidence_of):
    row = "Turdus merula,0.8,0.8,0.9,0.85,calibrated"
    (two_sites.folder / "thresholds.csv").write_text(
        f"species,threshold,fitted,precision,precision_low,status\n{row}"
    )
    evidence = evidence_of(two_sites)
    judge(evidence, found(evidence, BLACKBIRD)[0], "right")
    calibration = evidence.calibration(BLACKBIRD)
    assert (calibration.threshold, calibration.origin, calibration.precision_low) == (0.8, "typed", None)
    assert statuses(evidence)["Fen", BLACKBIRD] == "unchecked"


def test_a_rejection_holds_at_its_site_until_it_is_withdrawn(two_sites, evidence_of):
    evidence = evidence_of(two_sites)
    rejection = evidence.reject(BLACKBIRD, "Fen")
    assert [statuses(evidence)[site, BLACKBIRD] for site in ("Oak", "Fen")] == ["unchecked", "rejected"]
    assert len(found(evidence, BLACKBIRD)) == 63
    evidence.withdraw(rejection.id)
    assert statuses(evidence)["Fen", BLACKBIRD] == "unchecked"
    with pytest.raises(UsageError, match="no site"):
        evidence.reject(BLACKBIRD, "Atlantis")


def test_the_majority_of_reviewers_decides_and_a_tie_is_unsure(two_sites, evidence_of):
    ana, ben, cho = (evidence_of(two_sites, name) for name in ("Ana", "Ben", "Cho"))
    first, second = found(ana, GREAT_TIT)
    judge(ana, first, "right")
    judge(ben, first, "wrong")
    judge(ana, second, "wrong")
    judge(ben, second, "wrong")
    assert statuses(ana)["Fen", GREAT_TIT] == "unchecked"
    assert agreement(ana) == [("Ana", "Ben", 2, 1, 0)]
    assert [label.start_s for label in ana.presence()] == [9]
    judge(cho, first, "right")
    assert statuses(ana)["Fen", GREAT_TIT] == "confirmed"


def test_undo_and_change_touch_one_verdict_whatever_came_later(two_sites, evidence_of):
    one_tab, another = evidence_of(two_sites), evidence_of(two_sites)
    clips = found(one_tab, BLACKBIRD, "Oak")[:16]
    labels = [judge(one_tab, clip, "right") for clip in clips[:15]]
    assert judge(one_tab, clips[14], "right") == labels[14]
    judge(another, clips[15], "wrong")

    def verdicts():
        return [one.verdict for one in another.detections(Filter([BLACKBIRD], ["Oak"]), reviewed=False)][:16]

    changed = one_tab.change(labels[0].id, verdict="unsure", comment="far away")
    undone = one_tab.undo(labels[14].id)
    assert verdicts() == ["unsure", *["right"] * 13, None, "wrong"]
    one_tab.undo(undone.id)
    with pytest.raises(BirdidError, match="changed since"):
        one_tab.undo(labels[0].id)
    one_tab.undo(changed.id)
    assert verdicts() == [*["right"] * 15, "wrong"]
    assert [entry.id for entry in one_tab.history(2, before_id=18)] == [17, 16]


def test_a_label_that_is_moved_or_renamed_is_undone_in_one_step(two_sites, evidence_of):
    evidence = evidence_of(two_sites)
    moved = evidence.change(evidence.label("c.wav", 1, 2, ROBIN).id, start_s=4, end_s=5, species=GREAT_TIT)
    undone = evidence.undo(moved.id)
    assert [(one.start_s, one.species) for one in evidence.labels()] == [(1, ROBIN)]
    evidence.undo(undone.id)
    assert [(one.start_s, one.species) for one in evidence.labels()] == [(4, GREAT_TIT)]


@pytest.mark.parametrize(
    "arguments",
    [
        ("nowhere", 0, 3, ROBIN),
        ("c.wav", 3, 3, ROBIN),
        ("c.wav", float("nan"), 3, ROBIN),
        ("c.wav", 61, 63, ROBIN),
        ("c.wav", 0, 3, Species(" ")),
        ("c.wav", 0, 3, ROBIN, "other"),
        ("c.wav", 0, 3, ROBIN, "yes"),
    ],
)
def test_a_label_that_makes_no_sense_is_refused(two_sites, evidence_of, arguments):
    evidence = evidence_of(two_sites)
    with pytest.raises(UsageError):
        evidence.label(*arguments)
    assert evidence.history() == []


ACTS = st.tuples(
    st.sampled_from(["right", "wrong", "unsure", "other", "reject", "withdraw"]), st.integers(0, 75)
)


@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(ACTS, max_size=12))
def test_the_table_that_follows_each_verdict_equals_a_fresh_one_and_the_rows(two_sites, evidence_of, acts):
    evidence = evidence_of(two_sites)
    clips = list(evidence.detections(reviewed=False))
    for act, number in acts:
        evidence.cells()
        if act == "reject":
            evidence.reject(clips[number].species, clips[number].file.site if number % 2 else None)
        elif act == "withdraw":
            for entry in evidence.history(1 + number % 3):
                evidence.withdraw(entry.id)
        else:
            judge(evidence, clips[number], act, ROBIN if act == "other" else None)
    with Evidence(evidence.results) as fresh:
        assert evidence.cells() == fresh.cells()
    assert sum(cell.detections + cell.unexpected for cell in evidence.cells()) == len(
        list(evidence.detections())
    )
