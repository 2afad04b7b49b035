"""Each recording's species, most likely first, from its audio and from its time and place."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from birdid.evidence.rows import REJECTED
from birdid.evidence.rule import Evidence
from birdid.models.prior import is_expected
from birdid.store.context_priors import ContextPriors
from birdid.store.records import SurveyFile
from birdid.taxonomy.species import Species

RANKING_COLUMNS = (
    *("file", "rank", "scientific_name", "common_name", "score", "confidence", "unexpected", "site"),
    "start_time",
)


class Ranked(NamedTuple):
    file: SurveyFile
    rank: int
    species: Species
    score: float
    """The recording's logit plus the prior's. It orders species, and is no probability."""
    confidence: float
    """That of the species' best window; 0 if none reached the store's floor."""
    unexpected: bool


def ranked(
    evidence: Evidence, priors: ContextPriors, top: int, files: Iterable[SurveyFile]
) -> Iterator[Ranked]:
    results, rejected = evidence.results, _rejected(evidence)
    counted, threshold = results.counted(), results.settings.range_threshold
    for file in files:
        if file.duplicate_of:
            continue
        ranking = results.store.ranking(file.id)
        ranking = ranking[counted[ranking["species"]]]
        if file.id in rejected:
            ranking = ranking[~np.isin(ranking["species"], rejected[file.id])]
        if site_list := file.context.species_list:
            ranking = ranking[np.isin(ranking["species"], results.settings.site_lists[site_list])]
        if not len(ranking):
            continue
        prior = priors.of_recording(file.context)
        totals = ranking["logit"] + prior.logits[0, ranking["species"]]
        scores, listed = results.scores(file), results.listed(file)
        for rank, position in enumerate(np.argsort(-totals, kind="stable")[:top].tolist(), 1):
            index = ranking["species"][position]
            best = float(scores["confidence"][scores["species"] == index].max(initial=0))
            score = round(float(totals[position]), 3)
            unexpected = not is_expected(best, prior.range_score[0, index], threshold, listed[index])
            yield Ranked(file, rank, results.species[index], score, best, unexpected)


def _rejected(evidence: Evidence) -> dict[int, list[int]]:
    """For a file's id, the species of which a person has rejected all detections in it."""
    if not (evidence.labels() or evidence.rejections()):
        return {}
    rows = evidence.scan()
    pairs, is_rejected = rows[["file", "species"]], rows["status"] == REJECTED
    rejected = defaultdict(list)
    for place, species in set(pairs[is_rejected].tolist()) - set(pairs[~is_rejected].tolist()):
        rejected[evidence.results.files[place].id].append(species)
    return rejected


def ranking_rows(entries: Iterable[Ranked]) -> Iterator[tuple]:
    for file, rank, species, *figures in entries:
        names = species.scientific_name, species.common_name
        yield file.file, rank, *names, *figures, file.site, file.context.iso_at(0)
