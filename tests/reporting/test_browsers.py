"""Getting the answer out of a report, in each browser."""

import numpy as np
import pandas as pd
import pytest
from selenium.webdriver import Keys

import torchdemeter as td
from tests.reporting.pages import Tab
from tests.results.made_up import MadeUp
from torchdemeter.results.hits import write_hits

pytestmark = pytest.mark.parametrize("browser", ["chromium", "firefox"], indirect=True, scope="module")
SYMBOLS = ["MYC", "MYCN", "=1+1", "SEPT7", 'a, "b"', "007", "HBA1&HBA2", *(f"G{i}" for i in range(33))]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """The last gene is never a hit. In the last line one FDR is just over 0.1."""
    made = MadeUp(genes={str(i): (symbol, [1, 1, 1]) for i, symbol in enumerate(SYMBOLS)})
    chances = made.matrices["dependency_probability"]
    chances[1:, :7], chances[:, -1] = 0.99, 0.01
    chances[-1] = 0.01
    chances[-1, 0] = 1 - 0.1003
    folder = tmp_path_factory.mktemp("made")
    with made.write(folder) as run:
        write_hits(folder)
        td.report(folder, title="My screen")
        yield run


@pytest.fixture(scope="module")
def opened(browser, made):
    return Tab(browser, made.path.with_name("report.html"))


@pytest.fixture
def page(opened, tab):
    """Loading is slow, so the tests share a page, whose menu, search and filter are put back. A sort stays."""
    opened.choose("#hits", 0)
    opened.type("#hits textarea", "")
    opened.type("#hits .fdr", "0.1")
    return opened


def saved(path):
    return pd.read_csv(path, dtype={"gene": str, "symbol": str}, keep_default_na=False)


def test_the_downloaded_hits_are_hits_csv(page, made):
    page.choose("#hits", 1)
    page.until(lambda: f"of {len(made.hits)} rows" in page.find("#hits .count").text)
    path, written = page.download(), saved(made.path.with_name("hits.csv"))
    assert path.name == "My-screen-Each-gene-in-each-line-FDR-0-1.csv"
    pd.testing.assert_frame_equal(saved(path), written, check_exact=True)
    assert {"'=1+1", "007", 'a, "b"'} <= set(written["symbol"]) and 'MÜLLER, "1"' in set(written["cell_line"])
    assert f"there are {len(written)} hits" in page.find(".lead").text


def test_the_filter_keeps_what_passes_and_a_near_miss_looks_like_one(page, made):
    page.choose("#hits", 1)
    page.type("#hits .fdr", "0.02")
    assert saved(page.download())["gene"].tolist() == made.calls(0.02)["gene"].tolist() != []
    page.type("#hits .fdr", "0.1")
    page.choose("#hits", 6)
    page.until(lambda: page.find("#hits .count").text == "No rows")
    page.find("#hits .unfilter").click()
    page.type("#hits textarea", "myc")
    assert page.table()[["Gene", "FDR"]].to_numpy().tolist() == [["MYC", "0.11"], ["MYCN", "0.99"]]


def test_copied_names_can_be_pasted_as_a_search(page, made):
    page.type("#hits textarea", "myc; HBA2 nobody, hp000009, G32")
    page.until(lambda: page.find("#hits .absent").text == "Not in this table: nobody.")
    assert set(page.table()["Gene"]) == {"MYC", "HBA1&HBA2", "SEPT7"}
    assert page.find("#hits .unfilter").text == "Show 1 more, above this FDR"
    page.find("#hits .copy").click()
    page.until(lambda: page.find("#hits .copy").text == "Copied 3")
    names = page.table()["Gene"].tolist()
    page.type("#hits textarea", "")
    page.press("v", Keys.CONTROL)
    assert page.find("#hits textarea").get_property("value") == "\n".join(names)
    assert page.table()["Gene"].tolist() == names


def test_a_table_can_be_worked_and_left_by_keyboard(page):
    first = page.table()["Gene"].tolist()
    page.find("#hits tbody td").click()
    page.press(Keys.DOWN)
    page.part(f"{first[1]} in each cell line")
    page.run("getSelection().selectAllChildren(document.activeElement.cells[0])")
    page.press("c", Keys.CONTROL)
    page.press(Keys.DOWN * (len(first) - 1))
    assert page.texts("#hits .chosen td")[0] == page.table()["Gene"][0] not in first
    page.press(Keys.TAB)
    assert page.run("return document.activeElement.textContent") == "Download CSV"
    page.press(Keys.TAB * 2, Keys.SHIFT)
    page.press(Keys.ENTER)
    assert page.run("return document.activeElement.parentElement.getAttribute('aria-sort')") == "ascending"
    page.find("#hits textarea").send_keys(Keys.CONTROL, "v")
    assert page.find("#hits textarea").get_property("value").strip() == first[1]


def test_the_sort_outlives_a_change_of_line_and_the_gene_shown_is_in_sight(page, made):
    page.find("#hits .filter").click()
    page.choose("#hits", 3)
    page.sort("SD")
    page.sort("SD")
    page.choose("#hits", 4)
    line = made.line('MÜLLER, "1"').nlargest(12, "gene_effect_sd")
    np.testing.assert_allclose(page.table()["SD"].astype(float), line["gene_effect_sd"], atol=0.0051)
    page.find("#hits .next").click()
    page.part(f'Hairpins of {page.table()["Gene"][0]} in MÜLLER, "1"')


def test_a_figure_is_saved_under_its_title(page):
    png, svg = (page.download(f"#quality .save[value={kind}]") for kind in ("png", "svg"))
    assert png.name == "My-screen-Gene-effects.png" and png.read_bytes().startswith(b"\x89PNG")
    assert all(words in svg.read_text("utf-8") for words in ("Gene effects", "My screen", "Positive controls"))
