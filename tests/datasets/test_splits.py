from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from birdid.datasets.recording import Recording
from birdid.datasets.splits import folds, with_splits
from birdid.taxonomy.species import Species


def recordings(pairs):
    return [Recording(Path(f"{n}.wav"), Species(name), group=group) for n, (name, group) in enumerate(pairs)]


@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("stuvwxyz")), max_size=60))
def test_groups_stay_whole_and_every_species_is_trained(pairs):
    given_ones = recordings([("a", "s"), ("a", "t"), ("a", "u"), *pairs])
    split = with_splits(given_ones)
    groups = {one.group for one in split}
    assert len({(one.group, one.split) for one in split}) == len(groups)
    assert {one.species for one in split if one.split == "train"} == {one.species for one in split}
    assert len(set(zip((one.group for one in split), folds(given_ones, 3), strict=True))) == len(groups)


def test_one_of_two_sites_is_held_back():
    split = with_splits(recordings([("a", "big")] * 12 + [("a", "small")] * 10))
    assert {one.group for one in split if one.split == "valid"} == {"small"}


def test_a_single_long_file_is_divided_by_the_minute():
    split = with_splits([Recording(Path("a.wav"), Species("a"), start_s=s) for s in range(0, 600, 10)])
    held = [one.start_s // 60 for one in split if one.split == "valid"]
    assert (len(held), len(set(held))) == (12, 2)
