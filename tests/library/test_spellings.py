import numpy as np
import pandas as pd
import pytest

import torchdemeter as td

RNG = np.random.default_rng(6)
HAIRPINS = sorted("".join(RNG.choice(list("ACGT"), 21)) for _ in range(1200))


def matrix(hairpins, line="A"):
    return pd.DataFrame({line: RNG.normal(size=len(hairpins))}, hairpins)


def targets(hairpins):
    return pd.DataFrame({"sequence": hairpins, "gene": [f"G{i // 2}" for i in range(len(hairpins))]})


@pytest.mark.parametrize("mapped", [20, 21])
def test_20_mers_and_21_mers_are_the_same_hairpins(mapped):
    short, own = ([hairpin[:length] for hairpin in HAIRPINS[:20]] for length in (20, mapped))
    screens = td.read_screens([matrix(short), matrix(HAIRPINS[:20], "B")], targets=targets(own))
    assert list(screens.library.hairpins) == own
    assert [len(batch.hairpins) for batch in screens.batches] == [20, 20]
    assert screens.library.targets[:, 0].tolist() == list(range(20))


@pytest.mark.parametrize(("gene", "n_pairs"), [("G0", 20), ("other", 19)])
def test_20_mer_of_two_21_mers_has_their_gene_only_if_they_agree(gene, n_pairs):
    table = targets(HAIRPINS[:20])
    table.loc[20] = HAIRPINS[0][:20] + ("A" if HAIRPINS[0][20] != "A" else "C"), gene
    screens = td.read_screens(matrix([hairpin[:20] for hairpin in HAIRPINS[:20]]), targets=table)
    assert len(screens.library.targets) == n_pairs


def test_rare_longer_hairpin_is_still_of_the_trc_kind():
    hairpins = [HAIRPINS[0] + "CGG", *HAIRPINS[1:]]
    library = td.read_screens(matrix(hairpins), targets=targets(hairpins)).library
    assert list(library.seeds[library.windows[0]]) == [HAIRPINS[0][10:17], HAIRPINS[0][11:18]]
