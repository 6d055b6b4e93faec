"""Inputs for reports, and ways to read a report."""

import html
import re

import numpy as np
import pandas as pd
from selenium.webdriver.support.ui import Select, WebDriverWait

import torchdemeter as td
from scripts.count_simulation import draw_counts

CONTRAST = {"case": "case_1,case_2,case_3", "control": "control_1,control_2,control_3"}


def counts(genes=200, effect=-3.0, **options):
    """Five reagents a gene, and every tenth gene is a hit."""
    gene = np.arange(5 * genes) // 5
    changes = pd.Series(effect * (gene % 10 == 0), pd.Index([f"sh{i}" for i in range(len(gene))], name="reagent"))
    return draw_counts(changes, **options).assign(gene=[f"G{i}" for i in gene]).reset_index()


def verdict(results, folder, **options):
    """The report's overall level, and its findings by level."""
    text = td.report(results, out=folder, overwrite=True, **options).read_text("utf-8")
    findings = dict.fromkeys(("poor", "caution", "unchecked", "good", "fact"), "")
    for level, finding in re.findall(r'<li><b class="(\w+)">\w*</b> <span>(.*?)</span>', text):
        findings[level] += html.unescape(finding)
    return re.search(r'id="verdict" class="(\w+)"', text)[1], findings


class Tab:
    def __init__(self, browser, path):
        self.browser, self.run = browser, browser.execute_script
        browser.get(path.as_uri())
        self.until("performance.getEntriesByName('figures').length")

    def until(self, condition):
        return WebDriverWait(self.browser, 60, 0.05).until(lambda _: self.run(f"return {condition}"))

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def texts(self, selector):
        return self.run("return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector)

    def table(self, name):
        cells = "[...document.getElementById(arguments[0]).rows].map(r => [...r.cells].map(c => c.textContent))"
        heading, *rows = self.run(f"return {cells}", name)
        return pd.DataFrame(rows, columns=heading)

    def search(self, text):
        self.find("input").clear()
        self.find("input").send_keys(text)

    def sort(self, title):
        self.browser.find_element("xpath", f"//th/button[.='{title}']").click()

    def choose(self, selector, index):
        Select(self.find(f"{selector} select")).select_by_index(index)
