"""A page as one HTML file that needs nothing else."""

import base64
import hashlib
import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from importlib.resources import files

import jinja2
from plotly.offline import get_plotlyjs

from torchdemeter.reporting.glossary import explained
from torchdemeter.reporting.packing import packed, packed_json, packed_table
from torchdemeter.reporting.page import Gallery, Page

_ASSETS = files(__package__) / "assets"
_SCRIPTS = ("columns", "search", "listing", "figures", "explorer")
_NAMED = 5  # labels in a finding's sentence; all of them follow it


def template(name: str) -> jinja2.Template:
    """One of the assets. What is put into it stays text."""
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return environment.from_string((_ASSETS / name).read_text("utf-8"))


def render(page: Page, screen: str, day: date) -> str:
    """The same page, under the same name and date, always gives the same text."""
    script = "\n".join((_ASSETS / f"{name}.js").read_text("utf-8") for name in _SCRIPTS)
    plotly = get_plotlyjs()
    digests = (hashlib.sha256(code.encode()).digest() for code in (script, plotly))
    with ThreadPoolExecutor() as meanwhile:  # compressing leaves the interpreter free
        packed_plotly = meanwhile.submit(packed, plotly)
        tables = {name: meanwhile.submit(packed_table, table) for name, table in page.tables.items()}
        form = template("report.html")
    return form.render(
        page=page,
        screen=screen,
        date=day.isoformat(),
        findings=[finding for finding in page.verdict if finding.check != "hits"],  # they head their own section
        named=_NAMED,
        glossary=explained(" ".join(_texts(page))),
        settings={name: json.dumps(value, ensure_ascii=False) for name, value in page.record["settings"].items()},
        tables={name: table.result() for name, table in tables.items()},
        packed=packed_json,
        style=(_ASSETS / "report.css").read_text("utf-8"),
        script=script,
        plotly=packed_plotly.result(),
        allowed_scripts=[base64.b64encode(digest).decode() for digest in digests],
    )


def _texts(page: Page) -> Iterator[str]:
    yield from (page.methods, *(finding.text for finding in page.verdict))
    yield from (note["what"] for note in page.record["notes"])
    for section in page.sections:
        if isinstance(section, Gallery):
            yield from (f"{panel.title} {panel.caption}" for panel in section.panels)
            continue
        yield from (section.lead, section.caption, *(part.caption for part in section.parts))
        for listing in *section.listings, *(part.listing for part in section.parts):
            yield from (f"{field.title} {field.about}" for field in listing.fields)
