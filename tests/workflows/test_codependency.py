import json
import sys
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import torchdemeter as td
from tests.analysis.direct import by_id, by_rank, random_scores, weighted_fit
from tests.results.made_up import GENES, MadeUp
from torchdemeter.cli.main import main

SCORES, SD = random_scores()


def with_complex(genes=200, lines=60):
    """S0 to S3 go together, and S4 against them."""
    scores = random_scores(genes, lines, missing=0.05)[0]
    scores.iloc[:5] += np.outer([1, 1, 1, 1, -1], np.random.default_rng(1).normal(0, 0.6, lines))
    return scores


@pytest.mark.parametrize("preset", [None, "paper"])
def test_partners_equal_a_direct_calculation(preset):
    table = td.codependency(SCORES, sd=SD, top=100, preset=preset).partners
    x, sd = by_id(SCORES), by_id(SD)
    ranks = pd.DataFrame({gene: by_rank(x[gene], sd[gene]) for gene in x})
    ranks = ranks.div(np.sqrt(((ranks**2).sum(axis=1) + 100) / (ranks.count(axis=1) + 100)), axis=0)
    pairs = list(zip(table.gene, table.partner, strict=True))
    r, _, p, n = np.transpose([weighted_fit(x[a], x[b], 1 / (sd[a] * sd[b])) for a, b in pairs])
    p = p if preset else [weighted_fit(ranks[a], ranks[b], 1)[2] for a, b in pairs]
    assert len(table) == 30 * 29
    np.testing.assert_allclose(table.correlation, r, atol=1e-6)
    np.testing.assert_allclose(table.p_value, p, rtol=1e-4)
    np.testing.assert_allclose(table.fdr, stats.false_discovery_control(p), rtol=1e-4)
    assert table.n_lines.tolist() == n.tolist()
    assert table["rank"].tolist() == table.groupby("gene").p_value.rank().tolist()


def test_without_sds_the_correlation_is_pandas_own():
    table = td.codependency(SCORES, "S3,104", top=29).partners
    expected = SCORES.T.corr().to_numpy()[table.gene.astype(int) - 100, table.partner.astype(int) - 100]
    assert table.symbol.unique().tolist() == ["S3", "S4"]
    np.testing.assert_allclose(table.correlation, expected, atol=1e-6)


def test_one_outlying_line_in_common_is_no_evidence():
    scores = SCORES.fillna(0)
    scores.iloc[:2, 0] = -9
    default, paper = (td.codependency(scores, "S0", top=29, preset=name).partners for name in (None, "paper"))
    assert paper.set_index("partner").fdr["101"] < 1e-10
    assert default.set_index("partner").fdr["101"] > 0.1


def test_a_run_is_weighted_by_its_errors_and_the_spread_of_each_gene(tmp_path):
    made = MadeUp(lines=[f"line{number:02}" for number in range(30)])
    made.matrices["unshrunk_effect"] *= 5
    run = made.write(tmp_path)

    def total_sd(gene):
        x, variance = (frame[gene].to_numpy(float) for frame in (run.unshrunk_effect, run.unshrunk_se**2))
        w = 1 / variance
        q = w @ (x - np.average(x, weights=w)) ** 2
        between = optimize.brentq(lambda t: len(x) - 1 + t * (w.sum() - w @ w / w.sum()) - q, 0, 100)
        return np.sqrt(variance + between)

    [row] = td.codependency(tmp_path, "KRAS", keep_filtered=True, top=9).partners.query("partner == 'LUC'").itertuples()
    effects = run.unshrunk_effect[["3845", "LUC"]].to_numpy().T
    assert row.correlation == pytest.approx(
        weighted_fit(*effects, 1 / (total_sd("3845") * total_sd("LUC")))[0], abs=1e-5
    )
    assert set(td.codependency(run).partners.gene) == set(run.genes.index[~run.genes.filtered]) < set(GENES)
    assert set(td.codependency(run, "WEAK").partners.gene) == {"60"}


def test_hairpins_that_two_genes_share_are_counted(tmp_path):
    made = MadeUp(lines=[f"line{number:02}" for number in range(30)])
    library = made.screens.library
    object.__setattr__(library, "targets", np.vstack([library.targets, [[0, 2], [1, 2]]]))
    shared = td.codependency(made.write(tmp_path), "KRAS").partners.set_index("partner").shared_hairpins
    assert shared.to_dict() == {"1&2": 2, "1017": 0, "LUC": 0}


def test_network_joins_a_complex_and_drops_unconnected_genes():
    result = td.codependency(with_complex(), "S0", network=True)
    members = {f"S{number}" for number in range(5)}
    edges = result.edges[result.edges.symbol.isin(members) & result.edges.partner_symbol.isin(members)]
    assert len(edges) == 10
    assert ((edges.correlation < 0) == ((edges.symbol == "S4") | (edges.partner_symbol == "S4"))).all()
    assert result.nodes.symbol[0] == "S0"
    assert set(result.nodes.gene) == {*result.edges.gene, *result.edges.partner}
    assert len(result.nodes) < 15


def test_figure_shows_labels_as_text_even_without_edges(tmp_path):
    label = r"$\bad<b>$"
    scores = with_complex().rename(index={"S1 (101)": label})
    result = td.codependency(scores, "S0", network=True, out=tmp_path)
    assert label in {text.get_text() for text in result.figure().axes[0].texts}
    assert "<b>" not in (tmp_path / "network.svg").read_text()
    alone = td.codependency(SCORES[:3], "S0", network=True)
    assert alone.edges.empty
    assert "No gene" in alone.figure().axes[0].get_title()


def test_the_network_is_drawn_without_matplotlib(tmp_path, monkeypatch):
    for module in "matplotlib", "matplotlib.figure":
        monkeypatch.setitem(sys.modules, module, None)
    result = td.codependency(with_complex().rename(index={"S1 (101)": "<b>&"}), "S0", network=True, out=tmp_path)
    drawing = ElementTree.parse(tmp_path / "network.svg")
    assert {text.text for text in drawing.findall("{*}text")} >= set(result.nodes.symbol) >= {"<b>&"}
    assert len(drawing.findall("{*}line")) == len(result.edges) > 0
    with pytest.raises(td.InputError, match="pip install"):
        result.figure()


def test_command_writes_its_tables_and_replaces_them_only_when_told(tmp_path, capsys):
    with_complex().to_csv(path := tmp_path / "scores.csv")
    command = ["codependency", str(path), "--genes", "S0", "--out", str(out := tmp_path / "out")]
    assert main([*command, "--network"]) == 0
    assert "S1" in capsys.readouterr().out
    assert set(pd.read_csv(out / "partners.csv").partner_symbol[:4]) == {"S1", "S2", "S3", "S4"}
    assert json.loads((out / "codependency.json").read_text())["inputs"][0]["name"] == str(path)
    assert main(command) == 2
    assert (out / "network.png").read_bytes().startswith(b"\x89PNG")
    assert main([*command, "--overwrite"]) == 0
    assert {file.name for file in out.iterdir()} == {"partners.csv", "codependency.json"}


def test_an_input_is_never_overwritten(tmp_path):
    SCORES.to_csv(path := tmp_path / "edges.csv")
    with pytest.raises(td.InputError, match="one of the inputs"):
        td.codependency(path, out=tmp_path, overwrite=True)


@pytest.mark.parametrize(
    ("scores", "options", "message"),
    [
        (SCORES, {"genes": "S33"}, "no gene 'S33'. Did you mean S3"),
        (SCORES, {"genes": []}, "--genes is empty"),
        (SCORES, {"network": True}, "one gene"),
        (SCORES, {"top": 0}, "--top is 0"),
        (SCORES, {"min_lines": 2}, "at least 4"),
        (SCORES, {"preset": "fast"}, "not known"),
        (SCORES.iloc[:, :6], {}, "has 6 cell lines"),
        (SCORES * 0, {"sd": SD}, "no gene's scores vary"),
        ("absent", {}, "no such file"),
    ],
)
def test_bad_input_is_refused_and_writes_nothing(scores, options, message, tmp_path):
    with pytest.raises(td.InputError, match=message):
        td.codependency(scores, **options, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_published_med14_goes_with_other_mediator_genes(shared):
    nodes = td.codependency(shared / "data" / "published_scores.csv.gz", "MED14", network=True).nodes
    assert nodes.symbol.str.fullmatch(r"MED\d+").sum() >= 4
