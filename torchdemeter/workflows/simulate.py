"""Simulated screens with a known truth."""

from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
from msgspec import Meta

from torchdemeter.errors import InputError
from torchdemeter.io.csv_output import write_csv
from torchdemeter.io.options import Count, Whole
from torchdemeter.io.outputs import Output
from torchdemeter.io.schemas import Column, TableFormat
from torchdemeter.library.gene_labels import FAMILY_JOINER
from torchdemeter.library.joining import member_pairs
from torchdemeter.library.reagents import Library
from torchdemeter.models.demeter.simulation.draws import Truth, draw_batch, without_gene_effects
from torchdemeter.models.demeter.simulation.shapes import GENE_KINDS, SHAPES, invent_truth
from torchdemeter.results.further_effects import read_further
from torchdemeter.results.reader import Results
from torchdemeter.workflows.options import command

_GENE = Column("gene", "text", "Gene ID.")
TRUE_GENE_EFFECT = TableFormat(
    "simulation-true-gene-effect",
    "true_gene_effect.csv of a simulation.",
    (_GENE,),
    cells="One column per cell line: the true effect, in fold-change units.",
)
TRUE_GENES = TableFormat(
    "simulation-true-genes",
    "true_genes.csv of a simulation.",
    (_GENE, Column("kind", "text", "essential, selective, growth or neutral; fitted for a gene of a run.")),
)
TRUE_HAIRPINS = TableFormat(
    "simulation-true-hairpins",
    "true_hairpins.csv of a simulation.",
    (
        Column("hairpin", "text", "The hairpin's sequence or id."),
        Column("gene_efficacy", "float", "Share of its genes' effects that it shows."),
        Column("seed_efficacy", "float", "Share of its seeds' effects that it shows."),
    ),
)
TRUE_LINES = TableFormat(
    "simulation-true-lines",
    "true_lines.csv of a simulation.",
    (Column("cell_line", "text", "The line's name."), Column("screen_signal", "float", "Multiplies its gene effects.")),
)


@dataclass(frozen=True, eq=False, repr=False)
class Simulation:
    """The inputs of a fit, and the truth behind them in fold-change units."""

    fold_changes: dict[str, pd.DataFrame]  # lfc_1, lfc_2, ...: hairpins by cell lines
    targets: pd.DataFrame
    positive: list[str]
    negative: list[str]
    sequences: str  # their kind, for `--sequences`
    gene_effect: pd.DataFrame  # cell lines by genes
    gene_kind: pd.Series
    gene_efficacy: pd.Series
    seed_efficacy: pd.Series
    screen_signal: pd.Series

    def __repr__(self) -> str:
        lines, genes = self.gene_effect.shape
        hairpins, batches = len(self.gene_efficacy), len(self.fold_changes)
        return f"<Simulation: genes {genes:,}, hairpins {hairpins:,}, lines {lines:,}, batches {batches}>"


@command
def simulate(
    source: str | PathLike[str] | Results,
    *,
    out: str | PathLike[str] | None = None,
    seed: Whole = 0,
    lines: Count | None = None,
    genes: Count | None = None,
    missing: Annotated[float, Meta(ge=0, lt=1)] = 0.01,
    gene_effects: bool = True,
    overwrite: bool = False,
) -> Simulation:
    """Draw screens with a known truth.

    They follow the DEMETER2 model. A shape's terms are invented, and a run's are kept.

    Args:
        source: A fitted run, or a shape: tiny, demo, focused, medium, single, few, achilles or combined.
        lines: Resize a shape to this many cell lines, or take as many of a run's at random.
        genes: Likewise for genes.
        missing: The share of values left blank.
        gene_effects: Without them, every gene's effect is zero and the control lists are empty.
        seed: Of the random numbers.
        out: The folder for the screens and their truth.
        overwrite: Replace what is already there.
    """
    rng = np.random.default_rng(seed)
    truth, kinds = _truth(source, lines, genes, rng)
    if not gene_effects:
        truth, kinds = without_gene_effects(truth), np.full_like(kinds, "neutral")
    simulation = _draw(truth, kinds, rng, missing)
    if out is not None:
        _write(simulation, Path(out), overwrite)
    return simulation


def _check_count(name: str, value: int, least: int, most: float = np.inf) -> int:
    if not least <= value <= most:
        limits = f"of {least} or more" if most == np.inf else f"from {least} to {most}, which is what the run has"
        raise InputError(f"{name} is {value!r}. Give a whole number {limits}.")
    return value


def _truth(
    source: str | PathLike[str] | Results, lines: int | None, genes: int | None, rng: np.random.Generator
) -> tuple[Truth, np.ndarray]:
    if isinstance(source, Results):
        _require_equation(source)
        kept = _sample(source, "lines", lines, rng), _sample(source, "genes", genes, rng)
        return _fitted_truth(source, *kept), np.full(len(kept[1]), "fitted", dtype=object)
    if isinstance(source, str) and source in SHAPES:
        shape = SHAPES[source]
        lines = lines or shape.lines
        genes = _check_count("genes", shape.genes if genes is None else genes, len(GENE_KINDS) + 1)
        return invent_truth(replace(shape, lines=lines, genes=genes), rng)
    if not Path(source).exists():
        raise InputError(f"{source} is neither a run nor a shape. Give a run's folder, or one of {', '.join(SHAPES)}.")
    with Results(source) as run:
        return _truth(run, lines, genes, rng)


def _require_equation(run: Results) -> None:
    about = run.record.get("model", {})
    if own := [method for method in about.get("overrides", ()) if method in ("forward", "noise")]:
        raise InputError(
            f"{run.path} was fitted with the subclass {about['class']}, whose own {own[0]} simulate cannot follow. "
            "Draw from Program(run.model) with pyro.infer.Predictive."
        )


def _fitted_truth(run: Results, lines: np.ndarray, genes: np.ndarray) -> Truth:
    """The terms of a run, for some of its `lines` and `genes` (increasing indices).

    Where the run has a blank, the gene or seed takes its mean effect. Leaving out genes leaves out the hairpins
    that target none of the rest.
    """
    pairs = run.array("library/targets")
    pairs = pairs[np.isin(pairs[:, 1], genes)]
    whole = len(genes) == len(run.labels("genes"))
    hairpins = np.arange(len(run.labels("hairpins"))) if whole else np.unique(pairs[:, 0])
    names = run.array("lines/id")[lines]

    def effects(kind: str) -> np.ndarray:
        values = run.unscaled(f"{kind}_effect", names).to_numpy()
        return np.where(np.isnan(values), run.array(f"{kind}s/mean_effect"), values)

    further = None
    if stored := read_further(run):
        values = run.array("further_effect", lines)
        further = stored.incidence[hairpins], np.where(np.isnan(values), run.array("further/mean_effect"), values)
    by_hairpin = run.hairpins.iloc[hairpins]
    return Truth(
        library=Library(
            hairpins=run.array("hairpins/id")[hairpins],
            genes=run.array("genes/id")[genes],
            symbols=run.array("genes/symbol")[genes],
            seeds=run.array("seeds/id"),
            targets=np.column_stack([np.searchsorted(hairpins, pairs[:, 0]), np.searchsorted(genes, pairs[:, 1])]),
            windows=run.array("library/windows")[hairpins],
            sequence_kind=run.array("library/sequence_kind"),
            sequences=run.library.sequences[hairpins],
        ),
        lines=names,
        batches=run.array("batches/id"),
        gene_effect=effects("gene")[:, genes],
        seed_effect=effects("seed"),
        gene_efficacy=by_hairpin["gene_efficacy"].to_numpy(),
        seed_efficacy=by_hairpin["seed_efficacy"].to_numpy(),
        off_target=by_hairpin["off_target"].to_numpy(),
        noise_factor=np.asarray(by_hairpin.get("noise_factor", np.ones(len(hairpins)))),
        screen_signal=run.array("lines/screen_signal")[lines],
        screen_scale=run.array("screens/scale")[:, lines],
        screen_offset=run.array("screens/offset")[:, lines],
        noise_variance=run.array("screens/noise_variance")[:, lines],
        hairpin_offset=run.array("hairpin_offsets/mean")[:, hairpins],
        positive=run.array("genes/positive_control")[genes],
        negative=run.array("genes/negative_control")[genes],
        further=further,
    )


def _sample(run: Results, axis: str, count: int | None, rng: np.random.Generator) -> np.ndarray:
    available = len(run.labels(axis))
    count = _check_count(axis, available if count is None else count, 1, available)
    return np.sort(rng.choice(available, count, replace=False))


def _draw(truth: Truth, kinds: np.ndarray, rng: np.random.Generator, missing: float) -> Simulation:
    library = truth.library
    lines, genes = pd.Index(truth.lines, name="cell_line"), pd.Index(library.genes, name="gene")
    hairpins = pd.Index(library.hairpins, name="hairpin")
    fold_changes: dict[str, pd.DataFrame] = {}
    for batch in range(len(truth.batches)):
        columns, rows = truth.members(batch)
        if len(rows) and len(columns):
            values = draw_batch(truth, batch, rng, missing)
            frame = pd.DataFrame(values, library.hairpins[rows], truth.lines[columns], copy=False)
            fold_changes[f"lfc_{len(fold_changes) + 1}"] = frame
    return Simulation(
        fold_changes=fold_changes,
        targets=_target_table(library),
        positive=[member for gene in genes[truth.positive] for member in gene.split(FAMILY_JOINER)],
        negative=[member for gene in genes[truth.negative] for member in gene.split(FAMILY_JOINER)],
        sequences=library.sequence_kind,
        gene_effect=pd.DataFrame(truth.gene_effect, lines, genes),
        gene_kind=pd.Series(kinds, genes, name="kind"),
        gene_efficacy=pd.Series(truth.gene_efficacy, hairpins, name="gene_efficacy"),
        seed_efficacy=pd.Series(truth.seed_efficacy, hairpins, name="seed_efficacy"),
        screen_signal=pd.Series(truth.screen_signal, lines, name="screen_signal"),
    )


def _target_table(library: Library) -> pd.DataFrame:
    """DEMETER2's map: a row for each hairpin and gene, with families taken apart again."""
    rows = list(member_pairs(library).itertuples(index=False, name=None))
    rows += [(hairpin, "NO_CURRENT", "NO_CURRENT") for hairpin in np.delete(library.hairpins, library.targets[:, 0])]
    return pd.DataFrame(sorted(rows), columns=["Barcode Sequence", "Gene Symbol", "Gene ID"])


def _write(simulation: Simulation, folder: Path, overwrite: bool) -> None:
    tables = {
        **simulation.fold_changes,
        "targets": simulation.targets.set_index("Barcode Sequence"),
        "positive": pd.DataFrame(index=pd.Index(simulation.positive, name="Gene_ID")),
        "negative": pd.DataFrame(index=pd.Index(simulation.negative, name="Gene_ID")),
        "true_gene_effect": simulation.gene_effect.T,
        "true_genes": simulation.gene_kind.to_frame(),
        "true_hairpins": pd.concat([simulation.gene_efficacy, simulation.seed_efficacy], axis=1),
        "true_lines": simulation.screen_signal.to_frame(),
    }
    output = Output(folder, [f"{name}.csv" for name in tables], overwrite=overwrite)
    if strays := sorted(path.name for path in folder.glob("lfc_*.csv") if path not in output.paths):
        raise InputError(
            f"{folder} has {', '.join(strays)}, which would pass for part of this simulation. "
            "Remove that, or choose another --out."
        )
    with output.writing() as staging:
        for path, table in zip(output.paths, tables.values(), strict=True):
            write_csv(staging / path.name, table)
