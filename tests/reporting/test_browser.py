import numpy as np
import pandas as pd
from selenium.webdriver import ActionChains

import torchdemeter as td
from tests.assays.arrayed.made_up import library, long_table, true_hits
from tests.reporting.pages import counts
from tests.results.made_up import GENES, MadeUp

MARKUP = "<b>a</b>&lt;$1$"
LABELS = [MARKUP, "</script><img src=x onerror=document.title=1>", '"><a href="x">b</a>{{7*7}}']


def numbers(column):
    return pd.to_numeric(column).to_numpy()


def has_no_markup_from_labels(page):
    made = "img, #verdict span *, td *, option *, summary b, dd b, svg a, svg tspan[style*=bold]"
    return not page.run(f"return document.querySelector('{made}')") and page.browser.title != "1"


def test_a_fit_can_be_searched_sorted_and_split_offline(tab, run):
    page = tab(run.path.with_name("report.html"))
    assert len(page.texts("figure .js-plotly-plot")) == 6
    assert page.run("return performance.getEntriesByType('resource').length") == 0
    assert page.table("rows")["Gene"].tolist() == run.top(15)["symbol"].tolist()

    saved = page.run("return Plotly.toImage(document.querySelector('.chart'), {format: 'svg'})")
    assert "Positive%20controls" in saved

    page.sort("Effect")
    highest = run.genes["average_effect"].nlargest(30).to_numpy()
    np.testing.assert_allclose(numbers(page.table("rows")["Effect"]), highest[:15], atol=0.0051)
    page.find("#next").click()
    np.testing.assert_allclose(numbers(page.table("rows")["Effect"]), highest[15:], atol=0.0051)

    page.search("no such gene")
    assert page.find("#count").text == "Nothing matches" and not page.find("#detail").is_displayed()
    first, second = run.top(2)["symbol"]
    page.search(f"{first.lower()}, {second}")
    assert {first, second} == set(page.table("rows")["Gene"][:2])

    page.search(second)
    line = run.labels("lines")[2]
    page.choose("#explorer", 3)
    page.until(f"document.querySelector('#detail h3').textContent == '{second}: {line}'")
    shown, stored = page.table("rows").iloc[0], run.gene(second).loc[line]
    wanted = stored[["gene_effect", "gene_effect_sd", "dependency_probability"]]
    np.testing.assert_allclose(numbers(shown[["Effect", "SD", "P(dependent)"]]), wanted, atol=0.0051)
    assert run.gene(second)["gene_effect"].idxmin() in page.find("#row-notes").text.split(",")[0]
    for bars, drawn in zip(
        td.figures.hairpins(run, second, line).data,
        page.run("return document.querySelector('#detail .chart').data"),
        strict=True,
    ):
        assert list(bars.y) == drawn["y"] == page.table("reagents")["Hairpin"].tolist()
        np.testing.assert_allclose(drawn["x"], bars.x, atol=0.0051)


def test_markup_in_the_labels_of_a_fit_stays_text(tab, tmp_path):
    genes = dict(zip(GENES, zip([*LABELS, "MYCN", "MYC", "D", "E"], [[1, 1, 1]] * 7, strict=True), strict=True))
    made = MadeUp(lines=LABELS, genes=genes)
    made.screens.library.hairpins[:3] = LABELS
    made.matrices["gene_effect"][:, 3] -= 9
    made.record["notes"] = [{"what": LABELS[1], "count": 3, "items": LABELS}]
    made.record["inputs"] = [{"name": LABELS[1], "role": "targets", "sha256": "0"}]
    with made.write(tmp_path) as run:
        page = tab(td.report(run, out=tmp_path))
    assert set(LABELS) <= set(page.table("rows")["Gene"]) and page.texts("#explorer option")[1:] == LABELS
    assert MARKUP in page.texts("figure .xtick text")
    page.search("myc")
    assert page.table("rows")["Gene"].tolist() == ["MYC", "MYCN"]
    page.search("<b>")
    page.until("document.querySelector('#detail .chart').textContent.includes('$')")
    assert {text.strip() for text in page.texts("#detail .ytick text")} == set(LABELS)
    assert has_no_markup_from_labels(page)


def test_each_contrast_has_its_volcano_table_and_reagents(tab, tmp_path):
    table = counts().replace({"gene": {"G0": MARKUP}})
    table.loc[:4, ["case_1", "case_2"]] //= 8
    table["late"] = table["control_3"]
    names = ["control_1", "control_2", "case_1", "case_2", "late"]
    sheet = pd.DataFrame({"sample": names, "condition": ["start", "start", LABELS[1], LABELS[1], "late"]})
    result = td.contrast(table, samples=sheet, control="start", out=tmp_path)
    page, (first, second) = tab(tmp_path / "report.html"), result.record["contrasts"]
    genes = result.genes[result.genes["contrast"] == first]
    shown = page.table("rows")
    np.testing.assert_allclose(numbers(shown["p"]), genes["p_value"][:15], rtol=0.06)
    assert MARKUP in page.texts("figure .annotation-text")
    page.find("#rows tbody tr:nth-child(2)").click()
    reagents = result.reagents.query("contrast == @first")[lambda rows: rows["gene"] == shown["Gene"][1]]
    np.testing.assert_allclose(numbers(page.table("reagents")["Fold change"]), reagents["fold_change"], atol=0.0051)
    assert has_no_markup_from_labels(page)

    for index, name in enumerate((first, second)):
        nulls = (result.genes["fdr"][result.genes["contrast"] == name] > 0.1).sum()
        page.choose("figure", index)
        assert page.until(f"document.querySelector('figure .legend').textContent.includes('significant ({nulls})')")


def test_a_well_of_a_heat_map_names_its_reagent(tab, tmp_path):
    wells = library(1, rows=9, columns=13)
    wells.loc[wells["well"] == "E07", "reagent"] = MARKUP
    wells["plate"] = MARKUP
    td.plates(long_table(wells), baseline="mode", out=tmp_path)
    page = tab(tmp_path / "report.html")
    assert page.texts("figure .annotation-text") == [MARKUP] and len(page.texts("figure .js-plotly-plot")) == 5
    assert set(page.table("rows")["Reagent"][: len(true_hits(wells))]) == true_hits(wells)
    image = page.find(".heatmaplayer image")
    page.run("arguments[0].scrollIntoView({block: 'center'})", image)
    ActionChains(page.browser).move_to_element(image).perform()
    assert page.until("document.querySelector('.hovertext')?.textContent").startswith(f"E07 {MARKUP}: ")
    assert has_no_markup_from_labels(page)
