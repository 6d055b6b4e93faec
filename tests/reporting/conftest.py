import os
import shutil

import pytest
from selenium import webdriver

import torchdemeter as td
from tests.assays.arrayed.made_up import library, long_table
from tests.reporting.pages import CONTRAST, Tab, counts

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --disable-dev-shm-usage --window-size=1200,900"
)


@pytest.fixture(scope="session")
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("chromium and chromedriver are not on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    for flag in FLAGS.split() + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        opened.set_network_conditions(offline=True, latency=0, throughput=0)
        yield opened


@pytest.fixture
def tab(browser):
    """Opens a report. A test fails if the page logs an error, which a request that its policy blocks also does."""
    yield lambda path: Tab(browser, path)
    assert browser.get_log("browser") == []


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """Its first line's hairpins are shuffled, as in a failed screen."""
    made = td.simulate("tiny")
    [changes] = made.fold_changes.values()
    changes.iloc[:, 0] = changes.iloc[:, 0].sample(frac=1, random_state=0).to_numpy()
    out = tmp_path_factory.mktemp("run")
    with td.fit([changes], targets=made.targets, positive=made.positive, negative=made.negative, out=out) as fitted:
        yield fitted


@pytest.fixture(scope="session")
def contrast(tmp_path_factory):
    out = tmp_path_factory.mktemp("contrast")
    return td.contrast(counts(), **CONTRAST, out=out), out


@pytest.fixture(scope="session")
def plates(tmp_path_factory):
    out = tmp_path_factory.mktemp("plates")
    return td.plates(long_table(library(3)), negative="neg", baseline="negative", out=out), out
