"""Inputs for reports, and ways to read a report."""

import base64
import gzip
import html
import json
import re

import numpy as np
import pandas as pd
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.ui import Select, WebDriverWait

from scripts.count_simulation import draw_counts

CONTRAST = {"case": "case_1,case_2,case_3", "control": "control_1,control_2,control_3"}


def counts(genes=200, effect=-3.0, **options):
    """Five reagents a gene, and every tenth gene is a hit."""
    gene = np.arange(5 * genes) // 5
    changes = pd.Series(effect * (gene % 10 == 0), pd.Index([f"sh{i}" for i in range(len(gene))], name="reagent"))
    return draw_counts(changes, **options).assign(gene=[f"G{i}" for i in gene]).reset_index()


def verdict(result):
    """The overall level, and the findings' words by level."""
    findings = dict.fromkeys(("poor", "caution", "unchecked", "good", "fact"), "")
    for finding in result.verdict:
        findings[finding.level] += str(finding)
    return result.verdict.level, findings


def visible_text(path):
    return html.unescape(re.sub(r"(?s)<(script|style).*?</\1>|<.*?>", "", path.read_text("utf-8")))


def held(path, name):
    """One of a report's tables, unpacked without a browser."""
    table = json.loads(re.search(f'id="table-{name}">(.*?)</script>', path.read_text("utf-8"))[1])
    columns = {}
    for key, packed in table["columns"].items():
        values, codes = (gzip.decompress(base64.b64decode(packed[part])) for part in ("values", "codes"))
        planes = np.frombuffer(codes, np.uint8).reshape(-1, table["size"])
        columns[key] = pd.Series(json.loads(values)).to_numpy()[256 ** np.arange(len(planes)) @ planes]
    return pd.DataFrame(columns)


class Tab:
    def __init__(self, browser, path):
        self.browser, self.run = browser, browser.execute_script
        browser.get(path.as_uri())
        self.run(
            "window.errors = [];"
            "for (const kind of ['error', 'unhandledrejection'])"
            "  addEventListener(kind, (event) => errors.push(String(event.reason ?? event.message)))"
        )
        self.until("performance.getEntriesByName('figures').length")

    def until(self, condition):
        """`condition` is JavaScript, or a function."""
        test = condition if callable(condition) else lambda: self.run(f"return {condition}")
        return WebDriverWait(self.browser, 30, 0.05).until(lambda _: test())

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def texts(self, selector):
        return self.run("return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector)

    def table(self, within="#hits"):
        cells = "[...document.querySelector(arguments[0]).rows].map(r => [...r.cells].map(c => c.textContent))"
        heading, *rows = self.run(f"return {cells}", f"{within} table")
        return pd.DataFrame(rows, columns=heading)

    def part(self, title):
        """Waits for the part with this title, and gives its selector."""
        index = self.until(lambda: title in (titles := self.texts(".part h3")) and [titles.index(title)])[0]
        self.run(f"document.querySelectorAll('.part')[{index}].id = 'part-{index}'")
        return f"#part-{index}"

    def drawn(self, within, test="true"):
        """The traces of a chart, once they pass a `test` of `data`."""
        script = f"const {{data}} = document.querySelector('{within} .chart'); return data && {test} && data"
        return self.until(lambda: self.run(script))

    def type(self, selector, text):
        self.find(selector).send_keys(Keys.CONTROL, "a")
        self.find(selector).send_keys(text or Keys.DELETE)

    def press(self, key, held=None):
        actions = ActionChains(self.browser)
        (actions.key_down(held).send_keys(key).key_up(held) if held else actions.send_keys(key)).perform()

    def sort(self, title, within="#hits"):
        self.find(within).find_element("xpath", f".//th/button[.='{title}']").click()

    def choose(self, selector, index):
        Select(self.find(f"{selector} select")).select_by_index(index)

    def point_at(self, selector):
        self.run("arguments[0].scrollIntoView({block: 'center'})", target := self.find(selector))
        ActionChains(self.browser).move_to_element(target).perform()
        return self.until("document.querySelector('.hovertext')?.textContent")

    def download(self, button="#hits .download"):
        """The file that a click on `button` saves."""
        folder = self.browser.downloads
        before = set(folder.iterdir())
        self.find(button).click()

        def whole():
            new = list(set(folder.iterdir()) - before)
            return len(new) == 1 and new[0].suffix in (".csv", ".png", ".svg") and new[0].stat().st_size and new[0]

        return self.until(whole)
