from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from torchdemeter.assays.reads.lanes import Lane
from torchdemeter.assays.reads.matching import Matcher

BEFORE, AFTER = "GGACGAAACACCGG", "CTCGAG"
RNG = np.random.default_rng(0)
LANE = Lane(Path(), "", ("sample",), {})


def draw(length, rng=RNG):
    return "".join(rng.choice(list("ACGT"), length))


def other_strand(sequence):
    return "".join({"A": "T", "C": "G", "G": "C", "T": "A", "N": "N"}[base] for base in reversed(sequence))


def changed(sequence, place, base=None):
    return sequence[:place] + (base or "CGTA"["ACGT".index(sequence[place])]) + sequence[place + 1 :]


LIBRARY = [draw(21) for _ in range(60)]


def staggered(inserts):
    return [draw(i % 9) + BEFORE + insert + AFTER + draw(8 - i % 9) for i, insert in enumerate(inserts)]


def counted(library, reads, mismatches=0):
    """With every hairpin of LIBRARY seen three times first, and taken off again."""
    tally = Matcher(library, mismatches).tally(map(pa.array, [staggered(LIBRARY * 3) + reads]), LANE)
    counts = Counter(dict(zip(library, tally.counts[0].tolist(), strict=True)))
    counts.subtract(LIBRARY * 3)
    return {sequence: n for sequence, n in counts.items() if n}, tally


@pytest.mark.parametrize("seed", range(12))
def test_counts_are_exact_whatever_the_offset_strand_and_lengths(seed):
    rng = np.random.default_rng(seed)
    library = [draw(rng.integers(18, 41 if seed % 2 else 22), rng) for _ in range(rng.integers(1, 150))]
    before, after = (draw(rng.choice([0, 3, 20]), rng) for _ in range(2))
    chosen, reversed_share = rng.integers(len(library), size=400), (0, 1, 0.5, 0.01)[seed % 4]
    reads = [draw(rng.integers(1 + seed), rng) + before + library[i] + after for i in chosen]
    reads = [other_strand(read) if rng.random() < reversed_share else read for read in reads]
    tally = Matcher(library, seed % 3 == 0).tally(
        map(pa.array, [["N" * 40, ""], reads[:300], [read.lower() for read in reads[300:]]]), LANE
    )
    assert tally.counts[0].tolist() == np.bincount(chosen, minlength=len(library)).tolist()
    assert (tally.reads, tally.unmapped) == (402, {(0, "N" * 40): 1, (0, ""): 1})


def test_layout_is_reported_and_a_read_at_another_offset_still_counts():
    counts, tally = counted(LIBRARY, ["A" * 40 + BEFORE + LIBRARY[0] + AFTER])
    forward, reverse = tally.layouts
    assert counts == {LIBRARY[0]: 1}
    assert (forward.offsets, forward.before.bases, forward.after.bases) == (range(14, 23), "AACACCGG", "CTCGAG..")
    assert not reverse.offsets


def test_read_through_the_whole_hairpin_counts_once():
    tally = Matcher(LIBRARY, 1).tally(
        map(pa.array, [[BEFORE + hairpin + AFTER + other_strand(hairpin) for hairpin in LIBRARY]]), LANE
    )
    assert tally.counts[0].tolist() == [1] * len(LIBRARY)


def test_flanks_tell_overlapping_and_nested_hairpins_apart():
    first = LIBRARY[0]
    others = [first[1:] + "C", "G" + first[:-1], first[:20], first + "C", other_strand(first)]
    counts, tally = counted(LIBRARY + others, staggered([first, *others] * 9))
    assert counts == dict.fromkeys([first, *others], 9)
    assert tally.ambiguous == 0


@pytest.mark.parametrize("mismatches", [0, 1])
def test_misread_hairpin_is_not_given_to_an_overlapping_neighbour(mismatches):
    counts, _ = counted([*LIBRARY, LIBRARY[0][1:] + "C"], staggered([changed(LIBRARY[0], 0)] * 9), mismatches)
    assert counts == ({LIBRARY[0]: 9} if mismatches else {})


def test_control_hairpin_that_matches_the_vector_does_not_collect_reads():
    vector = draw(21)
    reads = [vector + BEFORE + insert + AFTER for insert in [*LIBRARY, draw(21), vector]]
    assert Matcher([*LIBRARY, vector], 0).tally(map(pa.array, [reads]), LANE).counts[0].tolist() == [1] * 61


def test_read_with_two_hairpins_is_ambiguous():
    counts, tally = counted(LIBRARY, ["A" * 30 + BEFORE + LIBRARY[0] + AFTER + BEFORE + LIBRARY[1] + AFTER])
    assert (counts, tally.ambiguous) == ({}, 1)


@pytest.mark.parametrize("base", [None, "N"])
def test_one_mismatch_is_found_at_every_base_only_when_allowed(base):
    reads = staggered([changed(LIBRARY[0], place, base) for place in range(21)])
    counts, tally = counted(LIBRARY, reads, 1)
    assert (counts, tally.inexact) == ({LIBRARY[0]: 21}, 21)
    assert counted(LIBRARY, reads)[0] == {}


def test_mismatch_never_beats_an_exact_match_or_settles_a_tie():
    near, far = changed(LIBRARY[0], 5), changed(changed(LIBRARY[1], 3), 17)
    inserts = [near, LIBRARY[0], changed(LIBRARY[1], 3), changed(changed(LIBRARY[2], 1), 2)]
    counts, tally = counted([*LIBRARY, near, far], staggered(inserts), 1)
    assert (counts, tally.ambiguous, tally.unmapped.total()) == ({near: 1, LIBRARY[0]: 1}, 1, 1)


def test_end_of_a_read_is_not_a_mismatch():
    assert counted([*LIBRARY, draw(20)], [BEFORE + LIBRARY[0][:-1]], 1)[0] == {}


@pytest.mark.parametrize("mismatches", [0, 1])
def test_reads_with_errors_anywhere_count_if_their_hairpin_is_close_enough(mismatches):
    rng, expected, reads = np.random.default_rng(8), np.zeros(len(LIBRARY), int), []
    for i in rng.integers(len(LIBRARY), size=2000):
        primer = draw(rng.integers(9), rng) + BEFORE
        read = primer + LIBRARY[i] + AFTER
        errors = np.flatnonzero(rng.random(len(read)) < 0.02)
        for place in errors:
            read = changed(read, place)
        reads.append(read)
        expected[i] += np.count_nonzero((errors >= len(primer)) & (errors < len(primer) + 21)) <= mismatches
    assert Matcher(LIBRARY, mismatches).tally(map(pa.array, [reads]), LANE).counts[0].tolist() == expected.tolist()
