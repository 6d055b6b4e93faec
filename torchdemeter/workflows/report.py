"""The report of a fit, a contrast or an arrayed screen."""

import json
from collections.abc import Sequence
from contextlib import ExitStack
from datetime import date
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import h5py

from torchdemeter.analysis.verdicts.contrasts import judge_contrasts
from torchdemeter.analysis.verdicts.findings import Verdict
from torchdemeter.analysis.verdicts.fits import judge_fit
from torchdemeter.analysis.verdicts.plates import judge_plates
from torchdemeter.errors import InputError
from torchdemeter.io.hdf5 import damage_reported, open_any
from torchdemeter.io.names import listed, one_or_many, some_of
from torchdemeter.io.outputs import Output
from torchdemeter.reporting import figures
from torchdemeter.reporting.contrasts import contents as of_contrasts
from torchdemeter.reporting.fits import contents as of_fits
from torchdemeter.reporting.page import Page
from torchdemeter.reporting.plates import contents as of_plates
from torchdemeter.reporting.rendering import render
from torchdemeter.results import contrasts, plate_hits
from torchdemeter.results.contrasts import Contrasts
from torchdemeter.results.locations import REPORT_NAME, RESULTS_NAME, find_results, is_unfinished
from torchdemeter.results.plate_hits import PlateHits
from torchdemeter.results.reader import Results
from torchdemeter.workflows.options import command

__all__ = ["figures", "report", "save_with_report"]

Reported: TypeAlias = Results | Contrasts | PlateHits
_MEASUREMENTS = ("fold_changes", "counts", "plate list", "values")  # roles of inputs
_FILES = (RESULTS_NAME, contrasts.HDF5_NAME, plate_hits.HDF5_NAME)


@command
def report(
    results: str | PathLike[str] | Reported,
    *,
    out: str | PathLike[str] | None = None,
    only: str | Sequence[str] = (),
    genes: str | Sequence[str] = (),
    title: str | None = None,
    overwrite: bool = False,
) -> Path:
    """Write the HTML report of a fit, a contrast or plates.

    Args:
        results: The folder that `fit`, `contrast` or `plates` wrote, or its HDF5 file.
        only: The cell lines, contrasts or plate samples to show in detail. By default, all of them if they fit.
        genes: Genes of a fit to show in every cell line, with their hairpins, however large the run.
        title: The screen's name, for the page and what is saved from it. By default, that of its input files.
        out: A file ending in .html, or a folder for report.html; or one ending in .json, for the verdict alone. By
            default, the folder of `results`.
        overwrite: Replace a different file at `out`.

    Returns:
        The path of the report, which is one file and works offline.
    """
    with ExitStack() as stack:
        if isinstance(results, Reported):
            loaded, source = results, results.path if isinstance(results, Results) else None
            if out is None:
                raise InputError("A report of results in memory needs `out`, such as out='report.html'.")
        else:
            loaded = _load(source := _find(Path(results)))
            out = source.parent / REPORT_NAME if out is None else out
            if isinstance(loaded, Results):
                stack.enter_context(loaded)
        path = Path(out) if Path(out).suffix.lower() in (".html", ".htm", ".json") else Path(out) / REPORT_NAME
        if path.suffix.lower() == ".json":
            text = json.dumps(_verdict(loaded).to_dict(), indent=2) + "\n"
        else:
            page = _page(loaded, one_or_many(only), listed(genes))
            day = date.fromtimestamp(source.stat().st_mtime) if source and source.exists() else date.today()
            text = render(page, title or _name(loaded.record) or page.title, day)
    data = text.encode(errors="replace")  # a file's name need not be valid Unicode
    if not (path.is_file() and path.read_bytes() == data):
        with Output.of_file(path, overwrite=overwrite).writing() as staging:
            (staging / path.name).write_bytes(data)
    return path


def save_with_report(results: Contrasts | PlateHits, output: Output, **options: Any) -> None:
    """The files appear together, once all are whole. `options` are those of the results' own `write`."""
    output.spare(source["name"] for source in results.record["inputs"])
    with output.writing() as staging:
        results.write(staging, **options)
        report(results, out=staging / REPORT_NAME)


def _page(results: Reported, only: list[str], genes: list[str]) -> Page:
    if isinstance(results, Results):
        return of_fits.page(results, only, genes)
    if genes:
        raise InputError("--genes is for the report of a fit. This one always has every gene.")
    return of_contrasts.page(results, only) if isinstance(results, Contrasts) else of_plates.page(results, only)


def _verdict(results: Reported) -> Verdict:
    if isinstance(results, Results):
        return judge_fit(results)
    return judge_contrasts(results) if isinstance(results, Contrasts) else judge_plates(results)


def _name(record: dict[str, Any]) -> str:
    """The file of measurements with its folder, or the folder of several. A DataFrame has no name."""
    paths = [Path(source["name"]) for source in record["inputs"] if source["role"] in _MEASUREMENTS]
    if not (paths := [path for path in paths if path.suffix]):
        return ""
    folder = paths[0].parent.name.strip(".")
    if len(paths) > 1 and folder and len({path.parent for path in paths}) == 1:
        return folder
    return some_of([str(Path(folder, paths[0].name)), *(path.name for path in paths[1:])], 2)


def _find(path: Path) -> Path:
    found = [path] if path.is_file() else [path / name for name in _FILES if (path / name).is_file()]
    if len(found) > 1:
        raise InputError(f"{path} has {' and '.join(file.name for file in found)}. Give the path of one.")
    if not found and not is_unfinished(path):
        cause = f"this folder has none of {', '.join(_FILES)}" if path.is_dir() else "no such file or folder"
        raise InputError(f"{path}: {cause}. Give the folder that fit, contrast or plates wrote.")
    return found[0] if found else find_results(path)


def _load(path: Path) -> Reported:
    if not h5py.is_hdf5(path):
        raise InputError(f"{path} is not an HDF5 file. Give the folder that fit, contrast or plates wrote.")
    with damage_reported(path), open_any(path) as file:
        kind = file.attrs.get("format")
    if kind == contrasts.CONTRASTS.name.encode():
        return Contrasts.load(path)
    return PlateHits.load(path) if kind == plate_hits.STORE.name.encode() else Results(path)
