"""Reads the manual's pages and runs their examples. A page is named from `docs/`, so the README is `../README.md`."""

import glob
import re
import shlex
from pathlib import Path

from torchdemeter.cli import main, original

DOCS = Path(__file__).parents[1] / "docs"
PROGRAMS = {"torchdemeter": main.main, "fit_demeter2": original.main}
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def text(page):
    return (DOCS / page).read_text("utf-8")


def blocks(page, language):
    return [block for found, block in FENCED.findall(text(page)) if found == language]


def run_command(line):
    """Run one line as a shell would, in this process, and return its exit status."""
    program, *words = shlex.split(line, comments=True)
    return PROGRAMS[program]([name for word in words for name in sorted(glob.glob(word)) or [word]])  # noqa: PTH207


def run_examples(page):
    """Run a page's shell examples and then its Python, in the working folder. Return the names that the Python set."""
    for line in "".join(blocks(page, "sh")).splitlines():
        assert run_command(line) == 0, line
    names = {}
    exec("".join(blocks(page, "python")), names)
    return names
