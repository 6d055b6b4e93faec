"""Reagents that are pools of siRNAs."""

import numpy as np
import pandas as pd
import pytest

import torchdemeter as td
from torchdemeter.assays.screens.reading import read_screens
from torchdemeter.assays.screens.subsets import subset
from torchdemeter.errors import InputError
from torchdemeter.library.joining import join_libraries
from torchdemeter.library.pools import as_reagents, members
from torchdemeter.workflows.pack import pack

_RNG = np.random.default_rng(0)
SIRNAS = [["".join(_RNG.choice(list("ACGT"), 19)) for _ in range(size)] for size in (4, 4, 3, 1)]
IDS, GENES = ["p0", "p1", "p2", "p3"], ["G0", "G1", "G2", "G3"]
POOLS = ["+".join(sorted(pool)) for pool in SIRNAS]
LONG = pd.DataFrame({"id": IDS, "sequence": SIRNAS, "gene": GENES}).explode("sequence").reset_index(drop=True)
WIDE = pd.DataFrame(SIRNAS, columns=["seq1", "seq2", "seq3", "seq4"]).assign(gene=GENES)
SHAPES = {
    "a row for each siRNA": (LONG, IDS),
    "rows in any order, as RNA": (LONG[::-1].assign(sequence=LONG.sequence.str.replace("T", "u")), IDS),
    "a column for each siRNA": (WIDE.assign(id=IDS), IDS),
    "one cell": (pd.DataFrame({"id": IDS, "sequence": map("; ".join, SIRNAS), "gene": GENES}), IDS),
    "no ids": (WIDE, GENES),
    "labelled by their members": (LONG.drop(columns="id"), list(map("+".join, SIRNAS))),
}


def matrix_of(labels):
    return pd.DataFrame({"line": [-1.0, 0.5, 0.2, -0.3]}, labels)


def seeds_by_gene(library):
    return pd.DataFrame((library.gene_incidence.T @ library.seed_incidence).toarray(), library.genes, library.seeds)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_pool_has_the_seeds_of_its_members_in_equal_shares(shape, tmp_path):
    targets, labels = SHAPES[shape]
    library = pack(matrix_of(labels), targets=targets, sequences="sirna", out=tmp_path / "screens.h5").library
    assert sorted(library.sequences) == sorted(POOLS)
    for gene, pool in zip(GENES, SIRNAS, strict=True):
        expected = pd.Series([one[start : start + 7] for one in pool for start in (11, 12)]).value_counts() / len(pool)
        assert seeds_by_gene(library).loc[gene].loc[lambda row: row > 0].to_dict() == pytest.approx(expected.to_dict())


def test_a_sheet_of_pools_with_scores_is_both_inputs(tmp_path):
    WIDE.assign(score=[-1.0, 0.5, 0.2, -0.3], gene=["G0", "G1", "G1", "G3"]).to_csv(tmp_path / "pools.csv", index=False)
    screens = read_screens(tmp_path / "pools.csv", targets=tmp_path / "pools.csv", sequences="sirna")
    assert (list(screens.lines), list(screens.library.genes)) == (["score"], ["G0", "G1", "G3"])
    scores = dict(zip(screens.library.sequences, screens.batches[0].values[0], strict=True))
    assert [scores[pool] for pool in POOLS] == pytest.approx([-1.0, 0.5, 0.2, -0.3])


def test_libraries_of_pools_of_other_sizes_are_cut_and_joined():
    screens = read_screens(matrix_of(IDS), targets=LONG, sequences="sirna")
    single, pooled = (subset(screens, genes=genes).library for genes in (GENES[3:], GENES[:3]))
    assert single.windows.shape == (1, 2)
    joined = join_libraries(single, pooled)
    assert seeds_by_gene(joined).equals(seeds_by_gene(screens.library))
    assert list(joined.sequences) == POOLS


def test_a_faulty_member_or_an_endless_pool_is_refused():
    with pytest.raises(InputError, match="'ACGTACGTACGTACGT' has 16 bases"):
        read_screens(matrix_of(IDS), targets=LONG.replace(SIRNAS[1][2], "ACGT" * 4), sequences="sirna")
    many = pd.DataFrame(
        {"id": "p0", "sequence": ["".join(_RNG.choice(list("ACGT"), 19)) for _ in range(40)], "gene": 1}
    )
    with pytest.raises(InputError, match="too many for a pool"):
        read_screens(matrix_of(IDS), targets=many, sequences="sirna")


def test_any_label_is_spelled_the_same_when_read_again_and_a_pool_in_any_order():
    rng, pieces = np.random.default_rng(1), [*SIRNAS[0], SIRNAS[1][0].lower(), "+", ";", ", ", " ", "dTdT", "sh1", "é"]
    spelled = as_reagents(["".join(rng.choice(pieces, rng.integers(6))) for _ in range(2000)])
    assert list(as_reagents(spelled)) == list(spelled)
    owners, singles = members(spelled)
    assert pd.Series(singles).groupby(owners).agg("+".join).tolist() == list(spelled)
    assert set(as_reagents([" / ".join(rng.permutation(SIRNAS[0])) for _ in range(9)])) == {POOLS[0]}


def test_a_library_of_one_pool_a_gene_is_corrected_for_its_seeds():
    rng = np.random.default_rng(0)
    seeds = np.array(["".join(bases) for bases in rng.choice(list("ACGT"), (60, 8))], object)
    carried, toxicity = rng.integers(60, size=(600, 4)), -rng.exponential(2, 60)
    starts = np.array(["".join(bases) for bases in rng.choice(list("ACGT"), (2400, 11))], object).reshape(600, 4)
    effect = np.where(np.arange(600) < 30, -3.0, 0)
    score = effect + toxicity[carried].mean(axis=1) - toxicity.mean() + rng.normal(0, 0.3, 600)
    sheet = pd.DataFrame(starts + seeds[carried], columns=WIDE.columns[:4])
    sheet = sheet.assign(gene=[f"G{gene:03}" for gene in range(600)], score=score)
    run = td.fit(sheet, targets=sheet, sequences="sirna")
    found = run.gene_effect.loc["score"].to_numpy()
    assert np.mean((found - effect) ** 2) < 0.3 * np.mean((score - effect) ** 2)
    assert "confirm those hits" in "".join(run.verdict.summary())
