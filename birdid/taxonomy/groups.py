"""Labels that name no one species: `Aves sp.`, `Curruca melanocephala/undata`, `Turdus merula?`."""

import re
from functools import lru_cache

from birdid.taxonomy.ebird import name_key, taxonomy
from birdid.taxonomy.species import Species

_UNKNOWN = {"unknown", "unk", "unkn", "unidentified", "unid", "noid", "unsure", "mysterymystery"}
_GROUP = re.compile(
    r"(.+?)[ _](?:spp?|spec|indet)\.?(?:[ _]?\d+)?|(?:unidentified|unknown|unid\.?|unk\.?)[ _](.+)",
    re.IGNORECASE,
)
_DOUBT = re.compile(r"^\?+|\(?\?+\)?$|\b(?:cf\.?|aff\.|prob\.|poss\.|probable|possible) ", re.IGNORECASE)
_EITHER = re.compile(r" ?/ ?| or | [x\u00d7] ")
_SUBSPECIES = re.compile(r"[A-Z][a-z]+ [a-z]{3,} [a-z]{3,}(/| x )[a-z]")
_ORDERS = {
    "passerine": ["Passeriformes"],
    "songbird": ["Passeriformes"],
    "raptor": ["Accipitriformes", "Falconiformes"],
    "wader": ["Charadriiformes"],
    "waterfowl": ["Anseriformes"],
}


def _without_remark(name: str) -> str:
    return re.sub(r" \([^?]*\)$", "", name)


def _named(name: str) -> frozenset[int]:
    taxa = taxonomy().named(name) or taxonomy().moved(name)
    return taxa[0].birds if taxa else frozenset()


def _either(name: str) -> frozenset[int]:
    """A slash's parts share the first one's genus, or the last one's ending: Alder/Willow Flycatcher."""
    parts = [words for part in _EITHER.split(name) if (words := part.split())]
    birds: frozenset[int] = frozenset()
    for words in parts:
        surnames = (parts[-1][start:] for start in range(1, len(parts[-1])))
        spellings = [words, [parts[0][0], words[-1]], *(words + surname for surname in surnames)]
        birds |= next(filter(None, (_named(" ".join(spelling)) for spelling in spellings)), frozenset())
    return birds


def _group(name: str) -> frozenset[int]:
    if name_key(name) in ("aves", "bird", "birds", "species"):
        return taxonomy().all_birds
    names = [one for part in name.split("/") for one in _ORDERS.get(name_key(part), [part])]
    return frozenset().union(*map(taxonomy().group, names))


def is_unknown(name: str) -> bool:
    """Whether the label says nothing at all of what was heard."""
    key = name_key(name)
    return key in _UNKNOWN or set(key) == {"?"} or bool(re.fullmatch(r"unknown(call|song|sound|\d+)", key))


@lru_cache(maxsize=1 << 16)
def possible_birds(name: str) -> frozenset[int] | None:
    """The lines of the taxonomy that such a label can mean, which are none for `frog sp.`.

    None for any other label.
    """
    name = _without_remark(name)
    if is_unknown(name):
        return taxonomy().all_birds
    if found := _GROUP.fullmatch(name):
        return _group(found[1] or found[2])
    if _DOUBT.search(name):
        sure = _DOUBT.sub("", name).strip()
        return _named(sure) or possible_birds(sure) or _group(sure)
    if _EITHER.search(name) and not _SUBSPECIES.match(name):
        return _either(name) or (frozenset() if re.fullmatch(r"[A-Z][a-z]+ [a-z]+/[a-z]+", name) else None)
    if re.fullmatch(r"aves|\w+(idae|iformes)", name, re.IGNORECASE):
        return _group(name) or None
    return None


def is_unidentified(species: Species) -> bool:
    """Whether the label says that somebody heard a sound, and could not name its species."""
    return species.kind == "wildlife" and possible_birds(species.scientific_name) is not None


def in_doubt(species: Species) -> Species:
    """The label for a sound that may be this species."""
    return species if is_unidentified(species) else Species(f"{species.scientific_name}?", f"{species.name}?")
