import numpy as np
import pandas as pd
from selenium.webdriver import ActionChains

import torchdemeter as td
from tests.assays.arrayed.made_up import library, long_table
from tests.reporting.pages import counts
from tests.results.made_up import GENES, MadeUp

MARKUP = "<b>a</b>&lt;$1$"
LABELS = [MARKUP, "</script><img src=x onerror=document.title=1>", '"><a href="x">b</a>{{7*7}}']


def numbers(column):
    return pd.to_numeric(column).to_numpy()


def has_no_markup_from_labels(page):
    made = "img, #verdict span *, td *, option *, summary b, dd b, svg a, svg tspan[style*=bold]"
    return not page.run(f"return document.querySelector('{made}')") and page.browser.title != "1"


def test_a_gene_shows_all_its_lines_and_each_line_its_hairpins(tab, run):
    page, top = tab(run.path.with_name("report.html")), run.top(12)
    assert len(page.texts("figure .js-plotly-plot")) == 6
    assert page.run("return performance.getEntriesByType('resource').length") == 0
    assert page.table()["Gene"].tolist() == top["symbol"].tolist()
    assert numbers(page.table()["Dependent lines"]).tolist() == run.hits["gene"].value_counts()[top.index].tolist()

    page.find("#hits tbody tr:nth-child(2)").click()
    gene = top["symbol"].iloc[1]
    lines, stored = page.part(f"{gene} in each cell line"), run.gene(gene).dropna().sort_values("gene_effect")
    page.sort("Effect", lines)
    assert page.table(lines)["Cell line"].tolist() == stored.index.tolist()
    wanted = stored[["gene_effect", "gene_effect_sd", "dependency_fdr"]]
    np.testing.assert_allclose(page.table(lines)[["Effect", "SD", "FDR"]].astype(float), wanted, atol=0.0101)

    page.find(f"{lines} tbody tr:nth-child(3)").click()
    hairpins = page.part(f"Hairpins of {gene} in {stored.index[2]}")
    expected, shown = td.figures.hairpins(run, gene, stored.index[2]).data, page.table(hairpins)
    drawn = page.drawn(hairpins, f"data[0].x[0] == {shown['Measured'][0]}")
    for trace, own in zip(expected, drawn, strict=True):
        assert list(trace.y) == own["y"] == shown["Hairpin"].tolist()
        np.testing.assert_allclose(own["x"], trace.x, atol=0.0051)
    # The hairpins' own estimates are in the gene's units: weighted by efficacy, they come to about its effect.
    efficacy = numbers(shown["Efficacy"])
    implied = efficacy @ numbers(shown["As an effect"]) / (efficacy @ efficacy)
    np.testing.assert_allclose(implied, stored["gene_effect"].iloc[2], rtol=0.3)


def test_a_large_run_says_which_lines_and_hairpins_it_lacks(tab, tmp_path, monkeypatch):
    monkeypatch.setattr("torchdemeter.reporting.fits.tables.MOST_BYTES", 60)
    made = MadeUp()
    made.matrices["dependency_probability"][:] = 0.1
    made.matrices["dependency_probability"][1, 2] = 1
    made.matrices["gene_effect"][:, 2] = -1
    with made.write(tmp_path) as run:
        page = tab(td.report(run, out=tmp_path))
    lines = page.part("KRAS in each cell line")
    assert page.find(f"{lines} .note").text.startswith("1 of this gene's 5 lines are here.")
    hairpins = page.part("Hairpins of KRAS, averaged over cell lines")
    assert "no room" in page.find(f"{hairpins} .note").text and len(page.table(hairpins)) == 4


def test_markup_in_the_labels_of_a_fit_stays_text(tab, tmp_path):
    genes = dict(zip(GENES, zip([*LABELS, "MYCN", "MYC", "D", "E"], [[1, 1, 1]] * 7, strict=True), strict=True))
    made = MadeUp(lines=LABELS, genes=genes)
    made.screens.library.hairpins[:3] = LABELS
    made.matrices["dependency_probability"][:, 3] = 1
    made.record["notes"] = [{"what": LABELS[1], "count": 3, "items": LABELS}]
    made.record["inputs"] = [{"name": LABELS[1], "role": "targets", "sha256": "0"}]
    with made.write(tmp_path) as run:
        page = tab(td.report(run, out=tmp_path, title=LABELS[1]))
    page.find("#hits .filter").click()
    assert set(LABELS) <= set(page.table()["Gene"]) and page.texts("#hits option")[2:] == LABELS
    assert MARKUP in {text.strip() for text in page.texts("figure .ytick text")}
    page.type("#hits textarea", "<b>")
    page.choose("#hits", 3)
    hairpins = page.part(f"Hairpins of {MARKUP} in {LABELS[1]}")
    page.until(lambda: {text.strip() for text in page.texts(f"{hairpins} .ytick text")} == set(LABELS))
    assert set(page.texts(".part .xtick text")) >= set(LABELS) and has_no_markup_from_labels(page)


def test_each_contrast_has_its_volcano_table_and_reagents(tab, tmp_path):
    table = counts().replace({"gene": {"G0": MARKUP}})
    table.loc[:4, ["case_1", "case_2"]] //= 8
    table["late"] = table["control_3"]
    names = ["control_1", "control_2", "case_1", "case_2", "late"]
    sheet = pd.DataFrame({"sample": names, "condition": ["start", "start", LABELS[1], LABELS[1], "late"]})
    result = td.contrast(table, samples=sheet, control="start", out=tmp_path)
    page, (first, second) = tab(tmp_path / "report.html"), result.record["contrasts"]
    genes = result.genes[result.genes["contrast"] == first]
    hits = genes[genes["fdr"] <= 0.1].reset_index(drop=True)
    np.testing.assert_allclose(numbers(page.table()["p"]), hits["p_value"][:12], rtol=0.11)
    saved = pd.read_csv(page.download(), keep_default_na=False)
    pd.testing.assert_frame_equal(saved, hits, rtol=1e-6, atol=0)
    assert MARKUP in page.texts("figure .annotation-text")

    gene = page.point_at("#overview .trace:first-child .point:last-child").split(":")[0]
    ActionChains(page.browser).click().perform()
    shown = page.table(page.part(f"Reagents of {gene}: {first}"))
    reagents = result.reagents.query("contrast == @first and gene == @gene")
    np.testing.assert_allclose(numbers(shown["Measured"]), reagents["fold_change"], atol=0.0051)
    assert gene not in set(hits["gene"]) and page.texts("#hits .chosen td")[0] == gene
    assert has_no_markup_from_labels(page)

    page.choose("#overview", 1)
    nulls = (result.genes["fdr"][result.genes["contrast"] == second] > 0.1).sum()
    assert page.until(f"document.querySelector('#overview .legend').textContent.includes('significant ({nulls})')")


def test_a_hit_has_one_sign_in_the_table_its_wells_and_the_heat_map(tab, tmp_path):
    wells = library(2, rows=9, columns=13)
    wells.loc[wells["well"] == "E07", ["reagent", "effect"]] = [[MARKUP, 3], ["plain", 0]]
    wells["plate"] = wells["plate"].replace("P1", MARKUP)
    table = long_table(wells).assign(gene=np.tile([f"G{i // 3}" for i in range(len(wells))], 4))
    result = td.plates(
        table.assign(gene=table["gene"].where(table["role"] == "sample", "")), baseline="mode", out=tmp_path
    )
    page = tab(tmp_path / "report.html")
    assert MARKUP in page.texts("figure .annotation-text")
    page.type("#hits .fdr", "1")
    pd.testing.assert_frame_equal(pd.read_csv(page.download()), pd.read_csv(tmp_path / "genes.csv"), rtol=1e-6)
    page.type("#hits textarea", "<b>a")
    [gene] = page.table()["Gene"]
    shown, stored = page.table(page.part(f"Reagents of {gene}")), result.hits.query("gene == @gene")
    np.testing.assert_allclose(
        shown[["Measured", "On-target"]].astype(float), stored[["raw_effect", "on_target"]], atol=0.0051
    )
    page.choose("#hits", 1)
    effect = float(page.table()["Effect"][0])
    falls = page.table(page.part(f"Readings of {page.table()['Reagent'][0]}")).set_index("Sample")["Fall in signal"]
    assert effect > 2 and abs(float(falls["t1"]) - float(falls["u1"]) - effect) < 0.5

    page.type("#plates textarea", "t1")
    page.find(f"#plates tbody tr:nth-child({page.table('#plates')['Plate'].tolist().index(MARKUP) + 1})").click()
    plate = page.part(f"Plate {MARKUP} of sample t1")
    page.until(lambda: float(falls["t1"]) in np.round(page.drawn(plate)[0]["z"], 2))
    well, fall = page.point_at(f"{plate} .heatmaplayer image").rsplit(": ", 1)
    assert well.startswith("E07 <b>a") and abs(float(fall) - float(falls["t1"])) < 0.0051
    assert has_no_markup_from_labels(page)
