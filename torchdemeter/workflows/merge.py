"""Joining a reference and the runs that were scored against it into one release."""

from collections.abc import Sequence
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from torchdemeter import __version__
from torchdemeter.assays.cell_lines import read_line_table
from torchdemeter.errors import InputError
from torchdemeter.io.outputs import Output
from torchdemeter.io.records import Record, some
from torchdemeter.io.tables import Source
from torchdemeter.results.hits import write_hits
from torchdemeter.results.locations import RESULTS_NAME, RUN_FILES
from torchdemeter.results.merging import Merger
from torchdemeter.results.reader import Results
from torchdemeter.workflows.fit.folder import fingerprint
from torchdemeter.workflows.load import Run
from torchdemeter.workflows.options import command
from torchdemeter.workflows.report import report


@command
def merge(
    runs: Sequence[str | PathLike[str] | Results],
    *,
    out: str | PathLike[str],
    cell_lines: Source | None = None,
    overwrite: bool = False,
) -> Run:
    """Join a reference and the runs scored against it into one run.

    Nothing is fitted again: each cell line keeps its estimates and its calls, on the reference's scale.

    Args:
        runs: Finished fits, or earlier merges, in any order. Each is another's reference, or was scored against one.
        out: The folder of the merged run.
        cell_lines: A table with a row for each cell line, to keep in place of the runs' own.
        overwrite: Replace another run in `out`.

    Returns:
        The merged run. It has no checkpoint, so it cannot serve as a reference.
    """
    with ExitStack() as stack:
        given = [runs] if isinstance(runs, str | PathLike | Results) else runs
        opened = _by_descent([run if isinstance(run, Results) else stack.enter_context(Results(run)) for run in given])
        output = Output(out, RUN_FILES, overwrite=overwrite, inputs=[cell_lines, *(run.path for run in opened)])
        _check_comparable(opened)
        _check_repeated_lines(opened)
        merger, record = Merger(opened), _joined_record(opened)
        table = merger.cell_lines()
        if cell_lines is not None:
            table = read_line_table(cell_lines, record).about(merger.lines, record)
        with output.writing() as staging:
            merger.write(staging / RESULTS_NAME, table, _whole_record(opened, record))
            write_hits(staging)
            report(staging)
    return Run(out)


def _fits(run: Results) -> dict[str, str | None]:
    """The fingerprint of each fit in a run, with that of its reference."""
    identity = run.record["identity"]
    return identity.get("merged runs") or {fingerprint(identity): identity["reference"]}


def _screened_again(run: Results) -> list[str]:
    return run.record.get("reference", {}).get("screened_again", [])


def _name(run: Results) -> Path:
    return run.path.parent if run.path.name == RESULTS_NAME else run.path


def _ancestors(run: Results, runs: Sequence[Results]) -> set[str]:
    """Its own fits, and the references that they descend from, as far as `runs` tell."""
    references = {fit: reference for other in runs for fit, reference in _fits(other).items()}
    found, waiting = set(), set(_fits(run))
    while waiting:
        found |= waiting
        waiting = {reference for fit in waiting if (reference := references.get(fit))} - found
    return found


def _by_descent(runs: list[Results]) -> list[Results]:
    if not runs:
        raise InputError("No runs are given. Give a reference and the runs that were scored against it.")
    for number, run in enumerate(runs):
        if twin := next((other for other in runs[:number] if _fits(other).keys() & _fits(run).keys()), None):
            raise InputError(f"{_name(twin)} and {_name(run)} hold the same fit. Give it once.")

    def depth(run: Results) -> int:
        return sum(bool(_fits(other).keys() & _ancestors(run, runs)) for other in runs)

    return sorted(runs, key=lambda run: (None not in _fits(run).values(), depth(run)))


def _check_comparable(runs: list[Results]) -> None:
    if changed := [run for run in runs if "model" in run.record["identity"]]:
        raise InputError(f"{_name(changed[0])} is of a changed model or of your own training loop, so it stands alone.")
    first = runs[0]
    for run in runs[1:]:
        if not _ancestors(run, runs) & _ancestors(first, runs):
            raise InputError(
                f"{_name(first)} and {_name(run)} were fitted apart, so their effects have different zeros and scales. "
                f"Fit their screens together, or score those of {_name(run)} with --reference {_name(first)}."
            )
        thresholds = [each.record["settings"]["threshold"] for each in (first, run)]
        if thresholds[0] != thresholds[1]:
            raise InputError(
                f"{_name(first)} has --threshold {thresholds[0]:g} and {_name(run)} has {thresholds[1]:g}, so their "
                "calls mean different things. Score the screens again with the same one."
            )


def _check_repeated_lines(runs: list[Results]) -> None:
    """A line may be in two runs only if the later was scored against the run that had it last, and used its screens."""
    holders: dict[str, Results] = {}
    for run in runs:
        used, references = set(_screened_again(run)), set(_fits(run).values())
        lines = run.array("lines/id")
        for line in filter(holders.__contains__, lines):
            if line not in used or not references & _fits(holders[line]).keys():
                both = np.intersect1d(lines, holders[line].array("lines/id"))
                raise InputError(
                    f"{_name(holders[line])} and {_name(run)} both have {some(both)}, and neither used the other's "
                    "screens. Score all new screens of a line in one run, against the run that has its earlier ones."
                )
        holders |= dict.fromkeys(lines, run)


def _joined_record(runs: list[Results]) -> Record:
    record = Record.joined(*(run.record for run in runs))
    record.note(
        f"The effects of these runs are converted to the scale of {_name(runs[0])}.",
        [str(_name(run)) for run in runs if run.scale != runs[0].scale],
    )
    return record


def _whole_record(runs: list[Results], record: Record) -> dict[str, Any]:
    """The first run's settings and training stand for all, and `runs` has each one's own."""
    own = [{part: run.record[part] for part in ("version", "settings", "training")} for run in runs]
    return runs[0].record | {
        "version": __version__,
        **record.as_json(),
        "training": own[0]["training"] | {"converged": all(each["training"]["converged"] for each in own)},
        "identity": {"merged runs": {fit: reference for run in runs for fit, reference in _fits(run).items()}},
        "reference": {"screened_again": sorted({line for run in runs for line in _screened_again(run)})},
        "runs": [
            {"name": _name(run).name, "lines": len(run.lines), **each} for run, each in zip(runs, own, strict=True)
        ],
    }
