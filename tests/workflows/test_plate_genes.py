import numpy as np
import pandas as pd
import pytest

import torchdemeter as td
from tests.assays.arrayed.made_up import called
from torchdemeter.assays.arrayed.reagent_contents import read_contents
from torchdemeter.assays.arrayed.simulation import simulate_genes
from torchdemeter.io.records import Record
from torchdemeter.stats.rsa import rsa

A, B, C = "GCAUGGACACGACUCUUGU", "GGAGAUCUAUUACCAUGGA", "GCUGUUACCUGUUUGAAAA"


def dna(*sequences):
    return "+".join(sorted(sequence.replace("U", "T") for sequence in sequences))


def true_in_top(score, truth, count):
    return (truth[score.nlargest(count).index] > 0).sum()


@pytest.fixture(scope="module")
def screen(tmp_path_factory):
    table, truth = simulate_genes(2500, np.random.default_rng(0))
    out = tmp_path_factory.mktemp("genes")
    library = table[["reagent", "gene", "sequence"]].drop_duplicates()
    return td.plates(table.drop(columns=["gene", "sequence"]), library=library, out=out), truth, out


def test_genes_are_found_and_ranked_better_than_by_rsa(screen):
    result, truth, _ = screen
    genes, hits = result.genes.set_index("gene"), result.hits
    calls = truth[genes.index[genes.call != ""]]
    assert (calls > 0).sum() > (truth > 0).sum() / 3
    assert (genes.effect[calls.index] > 0).all() and (genes.n_reagents == 3).all()
    assert true_in_top(-genes.lfdr, truth, 100) > true_in_top(-rsa(-hits.raw_effect, hits.gene), truth, 100)


def test_gene_calls_keep_their_false_discovery_rate(screen):
    result, truth, _ = screen
    assert (truth[result.genes.gene[result.genes.call != ""]] == 0).mean() < 0.2


def test_genes_shuffled_among_reagents_are_no_hits():
    rng = np.random.default_rng(3)
    table = simulate_genes(800, rng)[0]
    genes = table.drop_duplicates("reagent").set_index("reagent").gene
    shuffled = table.assign(gene=table.reagent.map(pd.Series(rng.permutation(genes), genes.index)))
    assert (td.plates(shuffled).genes.call != "").sum() <= 1


def test_a_reagents_effect_is_split_into_its_genes_and_its_seeds(screen):
    result, truth, _ = screen
    hits = result.hits.assign(active=result.hits.gene.map(truth) > 0)
    parts = hits[hits.raw_effect > 1].groupby("active")[["on_target", "seed_effect"]].mean()
    assert parts.on_target[True] > 3 * parts.seed_effect[True]
    assert parts.seed_effect[False] > 3 * parts.on_target[False]


def test_genes_are_saved_and_reported(screen):
    result, _, out = screen
    pd.testing.assert_frame_equal(td.load_plates(out).genes, result.genes)
    assert {"gene", "n_reagents", "effect", "sd", "fdr"} <= set(pd.read_csv(out / "genes.csv"))
    assert f"of {len(result.genes):,} genes" in (out / "summary.txt").read_text()


def test_the_direction_chooses_which_genes_are_hits():
    table, truth = simulate_genes(200, np.random.default_rng(1), per_gene=5, active=0.1)
    table = table.drop(columns="sequence")
    table.loc[table.gene == (inert := truth.idxmin()), "value"] *= 4
    up = td.plates(table, direction="negative").genes
    assert up.gene[up.call != ""].tolist() == [inert]
    assert up.effect[0] < -1


def test_pools_get_their_seeds_corrected_and_a_warning():
    table, truth = simulate_genes(4000, np.random.default_rng(2), per_gene=4, pooled=True)
    result = td.plates(table)
    genes, plain = result.genes.set_index("gene"), result.hits.set_index("gene").raw_effect
    assert (genes.n_sequences == 4).all()
    assert true_in_top(genes.effect, truth, 200) > true_in_top(plain, truth, 200)
    assert "single_reagents" in {finding.check for finding in result.verdict}


def contents(reagents, library=None, kind=None):
    labels = pd.DataFrame(reagents, columns=["reagent", "gene", "sequence"])
    return read_contents(labels, library, kind, Record())


def test_the_map_comes_first_and_the_library_fills_in_the_rest():
    sheet = pd.DataFrame({"siRNA ID": ["s1", "s2", "s3"], "Gene Symbol": ["X", "Y", "Y"], "Sense": [A, B, C]})
    found = contents([["s1", "", ""], ["s2", "Z", f"{A};{C}"], ["Y", "Y", ""], [B, "", ""], ["s9", "", ""]], sheet)
    assert found.genes.tolist() == ["X", "Z", "Y", "Y", ""]
    assert found.sequences.tolist() == [dna(A), dna(A, C), dna(B, C), dna(B), ""]


def test_genes_with_the_same_reagents_are_one_family():
    genes, targets = contents([["s1", "X&Y", ""], ["s2", "Y&X", ""], ["s3", "", ""], ["s4", "Z", ""]]).targets(
        np.arange(4)
    )
    assert (genes.tolist(), targets.tolist()) == (["X&Y", "Z"], [[0, 0], [1, 0], [3, 1]])


@pytest.mark.parametrize(
    ("reagent", "options", "message"),
    [
        (["s1", "X", "ACGU"], {}, "reagent 's1': 'ACGU'"),
        (["s1", "X", A], {"kind": "mir30"}, "does not fit mir30"),
        (["s1", "X", ""], {"kind": "sirna"}, "--sequences needs sequences"),
        (["s1", "X", ""], {"library": pd.DataFrame({"id": ["t1"], "sequence": [A]})}, "none of the screen's reagents"),
    ],
)
def test_unusable_sequences_are_named(reagent, options, message):
    with pytest.raises(td.InputError, match=message):
        contents([reagent], **options)


@pytest.mark.parametrize("line", ["CRL-1474", "MCF10AT"])
def test_real_cell_counts_give_essential_genes(shared, line):
    folder = shared / "data" / "sirna_plates"
    result = td.plates(folder / line, library=sorted((folder / "libraries").iterdir()))
    assert "s2748" in set(result.hits.reagent[:10])  # against CDC20
    assert len(called(result)) < len(result.hits) / 2
    assert (result.controls.query("reagent == 'siKiller'").call != "").all()
    essential = pd.read_csv(shared / "data" / "controls" / "crispr_common_essentials.csv").gene.str.split().str[0]
    calls = result.genes.gene[result.genes.call != ""]
    assert len(calls) > 10 and calls.isin(essential).mean() > 2 * result.genes.gene.isin(essential).mean()
