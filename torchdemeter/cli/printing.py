"""What each command prints when it is done, from its result and its options."""

import logging
import os
import shlex
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torchdemeter.workflows.load import Run

_SHOWN = 10


def run(result: "Run", options: Namespace) -> None:
    with result:
        if os.environ.get("RANK", "0") != "0":
            return
        show_notes(result.record["notes"])
        top = result.top().reset_index()
        if (top["symbol"] == top["gene"]).all():
            top = top.drop(columns="symbol")
        table = top.to_string(index=False, float_format="{:.2f}".format)
        show_results(
            [f"Strongest dependencies, in {result.units}:", table, *result.verdict.summary()], result.path.parent
        )


def analysis(result: Any, options: Namespace) -> None:
    show_notes(result.record["notes"])
    show_results([*result.summary(), *result.verdict.summary()], options.out, report=False)


def paths(result: Path | list[Path], options: Namespace) -> None:
    print(*(result if isinstance(result, list) else [result]), sep="\n")


def contrast(result: Any, options: Namespace) -> None:
    show_notes(result.record["notes"])
    print("Read the table as", "counts." if result.record["settings"]["values"] == "counts" else "log2 intensities.")
    show_results([*result.summary(), *result.verdict.summary()], options.out)


def plates(result: Any, options: Namespace) -> None:
    show_notes(result.record["notes"])
    lines = result.summary()
    for name, columns in ("hits", "reagent effect sd lfdr bfdr"), ("genes", "gene n_reagents effect sd fdr"):
        if len(top := getattr(result, name)[columns.split()].head(_SHOWN)):
            lines += ["", f"The first rows of {name}.csv:", top.to_string(index=False, float_format="{:.3g}".format)]
    show_results([*lines, *result.verdict.summary()], options.out)


def pack(screens: Any, options: Namespace) -> None:
    show_notes(screens.record["notes"])
    print(f"Packed {len(screens.library.hairpins):,} hairpins in {len(screens.lines):,} cell lines: {options.out}")


def count(result: Any, options: Namespace) -> None:
    show_notes(result.record["notes"])
    totals = result.summary.groupby("sample", sort=False)[["reads", "mapped"]].sum()
    for sample, reads, mapped in totals.itertuples():
        print(f"{sample}: {mapped:,} of {reads:,} reads mapped ({mapped / reads:.1%})")
    print(*result.verdict.summary(), sep="\n")
    print(f"Counted {len(result.counts):,} reagents in {len(totals):,} samples: {options.out}")


def lfc(result: Any, options: Namespace) -> None:
    from torchdemeter.results.processed import TARGETS_FILE, batch_file

    out = Path(options.out)
    show_notes(result.record["notes"])
    for name, matrix in result.batches.items():
        print(f"Fold changes of {len(matrix):,} hairpins in {matrix.shape[1]:,} screens: {out / batch_file(name)}")
    if (agreement := result.screens["mean_correlation"]).count():
        worst = result.screens["screen"][agreement.idxmin()]
        print(f"Correlation of replicates: median {agreement.median():.2f}, lowest {agreement.min():.2f} ({worst})")
    print(f"Quality tables, with {len(result.swaps):,} samples that may be swapped: {out / 'quality'}")
    print(*result.verdict.summary(), sep="\n")
    words = ["torchdemeter", "fit", *(str(out / batch_file(name)) for name in result.batches), "--targets"]
    words.append("TARGETS" if result.targets is None else str(out / TARGETS_FILE))
    if result.targets is not None and "Reagent" in result.targets:
        print("The reagents have no sequences, so a fit cannot correct for seeds. For shRNAs, add --library.")
        words += ["--sequences", "none"]
    print(f"Next: {shlex.join(words)} --out RUN")


def map_hairpins(targets: Any, options: Namespace) -> None:
    show_notes(targets.attrs.pop("notes"))
    hairpins, genes = targets["Barcode Sequence"], targets["Gene ID"]
    print(
        f"Mapped {hairpins[genes != ''].nunique():,} of {hairpins.nunique():,} hairpins "
        f"to {genes[genes != ''].nunique():,} genes: {options.out}"
    )


def simulate(simulation: Any, options: Namespace) -> None:
    lines, genes = simulation.gene_effect.shape
    print(f"Simulated {genes:,} genes in {lines:,} cell lines: {options.out}")


def show_results(lines: Iterable[str], folder: object, *, report: bool = True) -> None:
    print(*lines, f"Results are in {folder}{'; open report.html there' * report}.", sep="\n")


def show_notes(notes: Iterable[dict[str, Any]]) -> None:
    """Say what was dropped or merged."""
    from torchdemeter.io.records import some

    for note in notes:
        examples = some(note["items"][:3])
        logging.getLogger("torchdemeter").info("Note: %s (%s: %s)", note["what"], f"{note['count']:,}", examples)
