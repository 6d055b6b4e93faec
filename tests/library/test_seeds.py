from typing import get_args

import numpy as np
import pytest

from torchdemeter.library.seed_position import misplaced_seed
from torchdemeter.library.seeds import KINDS, SequenceKind, as_dna, seed_windows

# let-7a, whose seed GAGGUAG (bases 2-8) pairs with CTACCTC.
GUIDE = "UGAGGUAGUAGGUUGUAUAGUU"
SENSE = "AACTATACAACCTACTACCTCA"


@pytest.mark.parametrize(
    ("kind", "sequence"),
    [
        ("guide", GUIDE.lower()),
        ("mir30", SENSE),
        ("sirna", SENSE[-19:]),
        ("sirna", SENSE[-19:].replace("T", "U") + "dTdT"),
        ("trc", SENSE[-18:] + "GGG"),
        ("trc", SENSE[-18:] + "GG"),
    ],
)
def test_every_kind_gives_the_same_sense_seeds_for_one_guide(kind, sequence):
    assert seed_windows(as_dna([sequence]), kind).tolist() == [["CTACCTC", "TACCTCA"]]


def test_ids_keep_their_spelling():
    assert list(as_dna(["shLuc_u1", "tau", "TRCN0001"])) == ["shLuc_u1", "tau", "TRCN0001"]


def screen(start, n=8000):
    """Sequences, genes and effects, with seed effects in the two windows from `start`."""
    rng = np.random.default_rng(1)
    bases = rng.choice(4, (n, 22), p=[0.33, 0.19, 0.17, 0.31])
    genes = np.arange(n) // 5
    effects = rng.normal(size=n) + rng.normal(size=n)[genes] + 0.3 * (bases == 0).sum(axis=1)
    seed_effects = rng.normal(0, 2, 4**7)
    for first in () if start is None else (start, start + 1):
        effects += seed_effects[bases[:, first : first + 7] @ 4 ** np.arange(7)]
    return np.array(["".join(row) for row in np.array(list("ACGT"))[bases]], object), genes, effects


@pytest.mark.parametrize("true", KINDS)
def test_data_object_to_every_kind_but_the_true_one(true):
    data = screen(min(KINDS[true].starts))
    for kind in KINDS:
        objection = misplaced_seed(*data, kind)
        assert objection is None if kind == true else f"the place for {true}" in objection


def test_data_without_seed_effects_or_with_few_reagents_raise_no_objection():
    for data in (screen(None), screen(0, n=200), screen(0, n=1)):
        assert [misplaced_seed(*data, kind) for kind in KINDS] == [None] * len(KINDS)


def test_reagents_of_one_gene_that_share_bases_are_no_evidence_of_a_seed():
    sequences, genes, effects = screen(None)
    alike = np.array([sequences[5 * gene][:9] + text[9:] for gene, text in zip(genes, sequences, strict=True)], object)
    assert misplaced_seed(alike, genes, effects, "trc") is None


def test_the_options_offer_every_kind():
    assert get_args(SequenceKind) == tuple(KINDS)
