import numpy as np
import pytest

from birdid.evidence import queues
from birdid.store.records import Filter
from tests.evidence.conftest import ROBIN, judge, spaced
from tests.tones import BLACKBIRD, GREAT_TIT


@pytest.fixture
def evidence(survey, evidence_of):
    """At Oak, a loud bout of blackbird on 2 May between two faint calls, and a tit. At Fen, one blackbird."""
    bout = [(3 * place, BLACKBIRD, 0.99 - place / 100) for place in range(10)]
    survey.add("1.wav", [(0, BLACKBIRD, 0.4), (90, BLACKBIRD, 0.3)], 600, "2026-05-01T05:00", site="Oak")
    survey.add("2.wav", [*bout, (300, GREAT_TIT, 0.6)], 600, "2026-05-02T05:00", site="Oak")
    survey.add("3.wav", [(0, BLACKBIRD, 0.5)], 600, "2026-05-03T05:00", site="Oak")
    survey.add("4.wav", [(0, BLACKBIRD, 0.7)], 600, "2026-05-03T05:00", site="Fen")
    return evidence_of(survey)


OAK = Filter([BLACKBIRD], ["Oak"])


def scores(clips):
    return [clip.confidence for clip in clips]


def test_confirming_takes_one_key_a_species_and_site_when_the_model_is_right(evidence):
    heard = []
    while clips := queues.confirm(evidence, limit=1):
        heard += clips
        judge(evidence, clips[0], "right", picked="confirm")
    assert scores(heard) == [0.7, 0.99, 0.6]


def test_one_bout_does_not_fill_the_queue_and_a_skip_leaves_no_verdict(evidence):
    clips = queues.confirm(evidence, OAK, each=5)
    assert scores(clips) == [0.99, 0.5, 0.4, 0.3, 0.98]
    judge(evidence, clips[0], "wrong")
    assert scores(queues.confirm(evidence, OAK)) == [0.5]
    assert scores(queues.confirm(evidence, OAK, skipped={clips[1].key})) == [0.4]


def test_each_day_is_asked_about_until_its_first_yes(evidence):
    clips = queues.confirm(evidence, OAK, per="day")
    assert scores(clips) == [0.4, 0.99, 0.5]
    judge(evidence, clips[1], "right")
    assert scores(queues.confirm(evidence, OAK, per="day")) == [0.4, 0.5]


def test_earliest_first_goes_on_until_nothing_earlier_is_left(evidence):
    judge(evidence, queues.confirm(evidence, OAK)[0], "right")
    clips = queues.confirm(evidence, OAK, order="earliest", each=9)
    assert scores(clips) == [0.4, 0.3]
    judge(evidence, clips[0], "right")
    assert queues.confirm(evidence, OAK, order="earliest") == []


def test_a_rejected_species_is_not_asked_about(evidence):
    evidence.reject(BLACKBIRD, "Oak")
    assert scores(queues.confirm(evidence)) == [0.7, 0.6]


def test_a_sample_takes_each_band_in_turn_however_it_is_asked_for(survey, evidence_of):
    crowded_low = 0.25 + 0.74 * np.linspace(0, 1, 400) ** 3
    survey.add("a.wav", spaced(BLACKBIRD, [*crowded_low, 0.1]), 30_000)
    evidence = evidence_of(survey)
    at_once, one_by_one = queues.sample(evidence, BLACKBIRD, 20), []
    for _ in range(20):
        one_by_one += queues.sample(evidence, BLACKBIRD)
        judge(evidence, one_by_one[-1], "unsure")
    assert one_by_one == at_once
    assert np.histogram(scores(at_once), np.linspace(0.25, 0.99, 11))[0].tolist() == [2] * 10
    assert scores(at_once[:10]) != sorted(scores(at_once[:10]))
    assert min(scores(queues.sample(evidence, BLACKBIRD, None, Filter(min_confidence=0.05)))) == 0.1


def test_ties_are_queued_until_they_are_settled(evidence):
    [clip] = queues.confirm(evidence, OAK)
    judge(evidence, clip, "right", reviewer="Ana")
    judge(evidence, clip, "wrong", reviewer="Ben")
    assert [one.key for one in queues.disagreements(evidence)] == [clip.key]
    assert queues.disagreements(evidence, Filter(sites=["Fen"])) == []
    judge(evidence, clip, "right", reviewer="Cho")
    assert (queues.disagreements(evidence), scores(queues.confirmed(evidence, BLACKBIRD))) == ([], [0.99])


def test_any_windows_become_clips_with_their_scores_and_verdicts(evidence):
    file = evidence.results.files[0]
    evidence.label(file.recording_id, 3, 6, ROBIN)
    spans = [(file, 0, 3), (file, 3, 6)]
    assert scores(queues.windows(evidence, BLACKBIRD, spans)) == [0.4, 0]
    assert [one.verdict for one in queues.windows(evidence, ROBIN, spans)] == [None, "right"]
