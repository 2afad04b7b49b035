"""The Methods section, in sentences that a paper can take as they are."""

from collections import Counter
from collections.abc import Iterable, Iterator

from birdid.evidence.agreement import agreement
from birdid.evidence.calibrator import WRONG_TO_REJECT, SpeciesCalibration
from birdid.evidence.precision import ASSURANCE
from birdid.evidence.rule import Evidence
from birdid.models.file import PUBLISHED_PREFIX
from birdid.models.prior import CLEAR_CALL, UNCOMMON_THRESHOLD
from birdid.report.effort import Effort
from birdid.report.rendering import duration_text, percent_text
from birdid.store.reader import Results
from birdid.store.records import SurveyFile
from birdid.wording import counted, listed

MOST_CITATIONS = 5
"""A card with more credits than this names the recordists of its training set."""

_MOST_NAMES = 6
_ZONE_SOURCES = {
    "position": " (looked up from the position)",
    "site table": " (from the site table)",
    "typed": " (as given)",
}
_CHANNELS = {
    "auto": "The channels of a recording were mixed, unless one was faulty.",
    "mix": "The channels of a recording were mixed.",
    "each": "Channels that differed were scored one by one, and the best score was kept.",
}
_PICKED = {
    "sample": "drawn at random across a species' scores",
    "confirm": "picked to confirm a species at a site",
    "learn": "picked to teach the model",
    "search": "found by their likeness to an example",
    "browse": "chosen while browsing the recordings",
    "drawn": "marked on the recordings by hand",
    "imported": "imported from other tables",
}


def paragraphs(
    evidence: Evidence,
    effort: Effort,
    calibrations: Iterable[SpeciesCalibration],
    min_confidence: float | None,
) -> list[str]:
    results = evidence.results
    analysed = [file for file, seconds in zip(effort.files, effort.by_file, strict=True) if seconds]
    parts = [
        [*_recordings(results, effort, analysed), *_clocks(analysed)],
        [*_model(results, analysed), *_range(results, analysed)],
        [*_checks(evidence), *_reviewers(evidence)],
        [*_learning(results)],
        [*_thresholds(results, list(calibrations), min_confidence)],
    ]
    return [" ".join(sentences) for sentences in parts if sentences]


def _recordings(results: Results, effort: Effort, analysed: list[SurveyFile]) -> Iterator[str]:
    rates = sorted({file.sample_rate / 1000 for file in analysed} - {0})
    sampled = " to ".join(dict.fromkeys(f"{rate:g}" for rate in rates[:1] + rates[-1:]))
    yield (
        f"We analysed {duration_text(effort.by_site.sum())} of sound in {counted(len(analysed), 'recording')}"
        f" from {counted(int((effort.by_site > 0).sum()), 'site')}"
        + (f" ({period})" if (period := effort.period()) else "")
        + (f", sampled at {sampled} kHz." if sampled else ".")
    )
    failed = sum(file.status == "failed" for file in effort.files)
    left_out = [
        counted(number, kind)
        for kind, number in {
            "unreadable file": failed,
            "silent file": len(effort.files) - len(analysed) - failed,
            "duplicate": len(results.duplicates),
        }.items()
        if number
    ]
    if left_out:
        yield f"We left out {_joined(left_out)}."
    if partial := sum(file.status == "partial" for file in analysed):
        yield f"Of {counted(partial, 'damaged file')} we used the part that could be read."
    if unrecorded := int((effort.by_site == 0).sum()):
        yield f"There was no sound from {counted(unrecorded, 'further site')}."


def _clocks(analysed: list[SurveyFile]) -> Iterator[str]:
    contexts = [file.context for file in analysed]
    timed = [context for context in contexts if context.start or context.time]
    if zones := sorted({one.zone + _ZONE_SOURCES.get(one.zone_source, "") for one in timed if one.zone}):
        yield f"Dates and times are local, in the time zone {listed(zones, _MOST_NAMES)}."
    if in_utc := sum(one.only_utc for one in timed):
        yield f"Times are UTC for {counted(in_utc, 'recording')}, whose site's time zone was not given."
    if unzoned := sum(not (one.zone or one.only_utc) for one in timed):
        yield f"Times are those of the recorder's clock for {counted(unzoned, 'recording')}."
    if undated := sum(one.date is None for one in contexts):
        yield f"No date is known for {counted(undated, 'recording')}."
    if untimed := len(contexts) - len(timed):
        yield f"No time of day is known for {counted(untimed, 'recording')}."


def _model(results: Results, analysed: list[SurveyFile]) -> Iterator[str]:
    card, settings = results.card, results.settings
    checksum = settings.model_checksum.removeprefix(PUBLISHED_PREFIX)[:12]
    overlap = f"{settings.overlap_s:g} s of" if settings.overlap_s else "no"
    known = int(results.counted()[: len(card.species)].sum())
    yield (
        f"With {f'birdid {settings.birdid_version}'.strip()}, the model {card.name} (version {card.version},"
        f" SHA-256 {checksum}) scored windows of {card.window_s:g} s with {overlap} overlap"
        f" for {'' if settings.species_list is None else 'a list of '}{known:,} species."
    )
    if 0 < len(card.credits) <= MOST_CITATIONS:
        yield f"Credit for the model: {'; '.join(credit.rstrip('.') for credit in card.credits)}."
    if settings.site_lists:
        yield "Some sites had a species list of their own."
    if any(file.channels > 1 for file in analysed):
        yield _CHANNELS.get(str(settings.channel), f"Channel {settings.channel} was scored.")
    if settings.thorough:
        yield (
            "Scoring was thorough: each window was also scored after noise reduction, the last window was"
            " a full one, and the rest of the recording informed each score."
        )


def _range(results: Results, analysed: list[SurveyFile]) -> Iterator[str]:
    settings, located = results.settings, sum(file.latitude is not None for file in analysed)
    if not (results.card.place and located):
        yield "Species were not filtered by range or season."
        return
    adjusted = "place and time adjusted the scores, and " * any(one.encoding for one in results.card.place)
    rule = f"the range model gave its species under {settings.range_threshold:g} for that place and date"
    if settings.range_threshold > UNCOMMON_THRESHOLD:
        rule += f" (under {UNCOMMON_THRESHOLD:g} for a score of {CLEAR_CALL:g} or more)"
    if settings.species_list is not None or settings.site_lists:
        rule += " and no species list named it"
    if results.store.state().is_migrated:
        rule = "the model did not expect its species at that place and date"
    yield (
        f"In the {counted(located, 'recording')} with a known position, {adjusted}a detection was set apart"
        f" as unexpected if {rule}. Such detections count only once confirmed."
    )


def _learning(results: Results) -> Iterator[str]:
    if not (heads := results.heads):
        return
    applied = [effect for effect in heads.accounts if effect.applied]
    applied.sort(key=lambda effect: -effect.right - effect.wrong)
    yield (
        f"From {counted(len(heads.label_ids), 'label')} of this survey"
        + (f" (as of {heads.learned_on})" if heads.learned_on else "")
        + " we fitted linear heads on the model's embeddings, and scored all recordings again with them."
    )
    for is_new, verb in ((False, "corrected the scores of"), (True, "added")):
        names = [
            f"{effect.species.name} ({effect.right:,} right, {effect.wrong:,} wrong)"
            for effect in applied
            if effect.new == is_new
        ]
        if names:
            yield f"They {verb} {listed(names, _MOST_NAMES)}."
    if left_alone := len(heads.accounts) - len(applied):
        yield f"For {left_alone:,} other species with labels, nothing was changed."


def _checks(evidence: Evidence) -> Iterator[str]:
    verdicts, picked = Counter[str](), Counter[str]()
    for judgement in evidence.judgements():
        if answers := [vote.label for vote in judgement.votes if vote.is_answer]:
            verdicts["wrong" if judgement.verdict == "other" else judgement.verdict] += 1
            picked[answers[0].picked] += 1
    if not verdicts:
        yield "No detection was checked by a person."
    else:
        yield (
            f"We checked {counted(verdicts.total(), 'clip')}: {verdicts['right']:,} right,"
            f" {verdicts['wrong']:,} wrong and {verdicts['unsure']:,} unsure."
        )
        ways = [
            f"{counted(picked[way], 'was', 'were')} {words}" for way, words in _PICKED.items() if picked[way]
        ]
        yield f"Of these, {_joined(ways)}."
        yield (
            "Wrong detections were removed. What a person heard counts whatever its score, and confirms the"
            f" species at that site. A species with {WRONG_TO_REJECT} wrong detections and no right one was"
            " rejected at all sites."
        )
    if rejected := {rejection.species for rejection in evidence.rejections()}:
        yield f"We rejected the model's detections of {len(rejected):,} species at some or all sites."


def _reviewers(evidence: Evidence) -> Iterator[str]:
    labels = Counter(label.reviewer for label in evidence.labels())
    if labels.keys() - {""}:
        names = [f"{_reviewer(name)} ({counted(number, 'verdict')})" for name, number in labels.most_common()]
        yield f"The clips were checked by {_joined(names)}."
    pairs = sorted(agreement(evidence), key=lambda pair: -pair.shared)
    if pairs:
        figures = [
            f"{_reviewer(pair.first)} and {_reviewer(pair.second)} on {pair.agreed:,} of {pair.shared:,}"
            + ("" if pair.kappa is None else f" (Cohen's kappa {pair.kappa:.2f})")
            for pair in pairs
        ]
        yield f"Of the clips that both judged, these agreed: {listed(figures, _MOST_NAMES)}."
        yield "The majority decided, and a tie counted as unsure."


def _thresholds(
    results: Results, calibrations: list[SpeciesCalibration], min_confidence: float | None
) -> Iterator[str]:
    fitted = [one for one in calibrations if one.origin == "fitted"]
    if fitted:
        yield (
            f"For {len(fitted):,} species we fitted a Bayesian logistic regression of correctness on the"
            " logit of the score, to the random sample, and found the lowest score from which precision"
            f" reached {percent_text(fitted[0].precision)} with a posterior probability of"
            f" {percent_text(ASSURANCE)}. A species with a detection over that score is probable at the site."
        )
    applied = {one.species.scientific_name for one in fitted if one.applied}
    if applied:
        yield "That score was also its threshold."
    typed = {one.species.scientific_name for one in calibrations if one.origin == "typed"}
    if preset := (typed | results.settings.thresholds.keys()) - applied:
        yield f"For {len(preset):,} species the threshold was set by hand or in another survey."
    default = results.settings.min_confidence if min_confidence is None else min_confidence
    subject = "For all other species, a window" if applied or preset else "A window"
    yield f"{subject} with a score of at least {default:g} counted as a detection."
    if min_confidence is not None and (applied or preset):
        yield "No lower score counted for any species, unless a person confirmed it."


def _reviewer(name: str) -> str:
    return name or "an unnamed reviewer"


def _joined(parts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
