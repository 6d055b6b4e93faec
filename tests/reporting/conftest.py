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


def programs(*names):
    if not all(paths := [shutil.which(name) for name in names]):
        pytest.skip(f"{' and '.join(names)} are not on the PATH")
    return paths


def chromium(downloads):
    options = webdriver.ChromeOptions()
    options.binary_location, driver = programs("chromium", "chromedriver")
    for flag in FLAGS.split() + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    preferences = {"profile.default_content_setting_values.automatic_downloads": 1}
    options.add_experimental_option("prefs", preferences | {"download.default_directory": str(downloads)})
    opened = webdriver.Chrome(options, webdriver.ChromeService(driver))
    opened.set_network_conditions(offline=True, latency=0, throughput=0)
    return opened


def firefox(downloads):
    options = webdriver.FirefoxOptions()
    options.binary_location, driver = programs("firefox-esr", "geckodriver")
    options.add_argument("--headless")
    for name, value in {
        "browser.download.folderList": 2,
        "browser.download.dir": str(downloads),
        "browser.download.alwaysOpenPanel": False,
        "network.dns.disabled": True,
    }.items():
        options.set_preference(name, value)
    return webdriver.Firefox(options, webdriver.FirefoxService(driver))


@pytest.fixture(scope="module")
def browser(request, tmp_path_factory):
    """Chromium, unless a test asks for others. One is open at a time."""
    downloads = tmp_path_factory.mktemp("downloads")
    with {"chromium": chromium, "firefox": firefox}[getattr(request, "param", "chromium")](downloads) as opened:
        opened.downloads = downloads
        yield opened


@pytest.fixture
def tab(browser):
    """Opens a report. A test fails if the page logs an error, which a request that its policy blocks also does."""
    yield lambda path: Tab(browser, path)
    assert (browser.get_log("browser") if browser.name == "chrome" else browser.execute_script("return errors")) == []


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
