"""The section of a fit's hits: genes, each gene's cell lines, and each line's hairpins."""

from collections.abc import Sequence
from dataclasses import replace

from torchdemeter.analysis.verdicts.findings import Verdict
from torchdemeter.io.names import counted
from torchdemeter.reporting import reagent_evidence
from torchdemeter.reporting.fits import charts
from torchdemeter.reporting.fits.tables import FitTables, line_notes
from torchdemeter.reporting.page import Explorer, ExplorerPart, Fallback, Field, View, listing_of
from torchdemeter.results.datasets import HIT_FDR
from torchdemeter.results.hits import HITS
from torchdemeter.results.reader import Results

_GENE, _LINE = Field("symbol", "Gene", searched=True), Field("cell_line", "Cell line", searched=True)
_ID = Field("gene", "ID", searched=True)
_SIZE = Field("n_hairpins", "Hairpins", 0)
_FLAG = Field("flag", "Poorly measured", about="Why to doubt the gene. Such genes come last until you sort.")
_OVERALL = (
    Field("effect", "Average effect", 2, "Over all cell lines, with precise ones counting for more."),
    Field("lowest", "Lowest effect", 2, "In any line. Far below the average, it marks a gene that only some need."),
    Field("fdr", "Best FDR", "p", "The lowest in any line."),
    Field("n_hits", "Dependent lines", 0, f"Lines in which the gene is a hit at an FDR of {HIT_FDR:g}."),
    Field("n_lines", "Lines", 0, "Lines in which it was measured."),
    _SIZE,
    Field("control", "Control"),
    _FLAG,
)
_IN_LINE = (
    Field("effect", "Effect", 2, "Of knocking the gene down in this line. Negative means that cells are lost."),
    Field("sd", "SD", 2, "The uncertainty of the effect."),
    Field("probability", "Probability", 2, "That the line depends on the gene."),
    Field("fdr", "FDR", "p", "The expected share of false hits among the line's genes that are at least this sure."),
)
_HAIRPINS = (
    Field("reagent", "Hairpin"),
    reagent_evidence.MEASURED,
    Field("usual", "Mean of all lines", 2, "Its measured log2 fold change, over all the lines that have it."),
    reagent_evidence.ON_TARGET,
    reagent_evidence.SEED,
    Field(
        "implied",
        "As an effect",
        2,
        "The measured change, less the seed's part, in the units of the gene's effect. It is the effect that this "
        "hairpin would imply alone, if it were fully effective.",
    ),
    Field("efficacy", "Efficacy", 2, "The share of its gene's effect that it shows. Order those near 1."),
    Field("n_genes", "Genes targeted", 0),
)


def hits_section(run: Results, tables: FitTables, verdict: Verdict, only: Sequence[str]) -> Explorer:
    """The menu has the lines `only`, or else all."""
    genes, effects, lines = tables.genes, tables.effects, list(only or run.labels("lines"))
    names = [_GENE, *[_ID] * bool((genes["symbol"] != genes["gene"]).any())]
    notes = [Field(f"note_{index}", name, searched=True) for index, name in enumerate(line_notes(run))]
    shared = {"fdr": "fdr", "last": "filtered", "saved": [column.name for column in HITS.columns]}
    in_line = listing_of(
        "effects", effects, [*names, *_IN_LINE, _SIZE, _FLAG], order=["effect"], identity=["gene"], **shared
    )
    listings, views = [in_line], [View(line, 0, {"cell_line": line}) for line in lines]
    parts = [_hairpins_part(run, tables)]
    if len(run.lines) > 1:
        overall = listing_of(
            "genes", genes, [*names, *_OVERALL], order=["effect"], identity=["gene"], fdr="fdr", last="filtered"
        )
        fields = [*names, _LINE, *notes, *_IN_LINE, _FLAG]
        order = ["cell_line", "fdr", "effect"]
        listings += [
            overall,
            listing_of("effects", effects, fields, order=order, identity=["gene"], **shared | {"last": ""}),
        ]
        views[:0] = View(f"Genes, over {len(run.lines):,} cell lines", 1), View("Each gene in each line", 2)
        parts.insert(0, _lines_part(run, tables, notes))
    left_out = _left_out(tables)
    return Explorer(
        "hits",
        "Hits",
        f"Effects are {'on the' if run.scale.from_controls else 'in'} {run.units}. A hit is a gene that a cell line "
        f"depends on: its effect there is below {run.record['settings']['threshold']:g}, at an FDR of {HIT_FDR:g}. "
        + "That rate holds within each line: a gene that is a hit in only a few of many lines is false more often. "
        * (len(run.lines) > 1)
        + reagent_evidence.HOW_TO,
        listings,
        views,
        parts,
        lead=verdict.about("hits"),
        fdr=HIT_FDR,
        filtered=bool(genes["n_hits"].any()),
        reagents="hairpins",
        left_out=left_out,
        advice="To show all about some genes or lines, run torchdemeter report --genes or --only." * bool(left_out),
    )


def _lines_part(run: Results, tables: FitTables, notes: list[Field]) -> ExplorerPart:
    fields = [_LINE, *notes, *_IN_LINE]
    saved = [column.name for column in HITS.columns]
    return ExplorerPart(
        "{symbol} in each cell line",
        "Each point is a line, with one SD either way. Choose a line, here or in the table, to see its hairpins.",
        listing_of("effects", tables.effects, fields, saved=saved, order=["fdr", "effect"], identity=["cell_line"]),
        ["gene"],
        charts.lines_of_gene(run),
        total="n_lines",
        if_fewer="{shown} of this gene's {n_lines} lines are here. The page has no room for the others."
        + " It is a hit in none of them." * (tables.hit_fdr == HIT_FDR),
    )


def _hairpins_part(run: Results, tables: FitTables) -> ExplorerPart:
    fields = [field for field in _HAIRPINS if field.key != "usual" or len(run.lines) > 1]
    keys = [field.key for field in fields]
    part = ExplorerPart(
        "Hairpins of {symbol} in {cell_line}",
        reagent_evidence.CAPTION,
        listing_of("hairpins", tables.hairpins, fields, saved=["gene", "cell_line", *keys]),
        ["gene", "cell_line"],
        reagent_evidence.reagent_bars(tables.hairpins, usual=len(run.lines) > 1),
        total="n_hairpins",
        if_fewer="{shown} of the gene's {n_hairpins} hairpins were measured in this line.",
        fallback=Fallback(
            "Hairpins of {symbol}, averaged over cell lines",
            "The page has no room for these hairpins in every line, so it shows their means.",
            {"cell_line": ""},
        ),
    )
    if run.has("measured"):
        return part
    return replace(
        part,
        caption="These results, from version 0.1.0, do not hold what the hairpins measured. The marks are what the fit "
        "expects, which always agrees with the gene's effect and is no evidence for it. A new fit shows both.",
        if_fewer="{shown} of the gene's {n_hairpins} hairpins are in this line's batches.",
    )


def _left_out(tables: FitTables) -> str:
    genes, sentences = len(tables.genes), []
    if tables.whole_genes < genes:
        hits = "Every hit is here"
        if tables.hit_fdr != HIT_FDR:
            hits = (
                f"Hits are all here only up to an FDR of {tables.hit_fdr:g}"
                if tables.hit_fdr > 0
                else "Their hits are too many"
            )
        sentences.append(
            f"This run is too large for one page. Every gene is here. {hits}. All cell lines are here for "
            f"{tables.whole_genes:,} of {counted(genes, 'gene')}, led by the hits that some lines need far more than "
            "others. The other genes have only the lines in which they are hits."
        )
    if not tables.whole_hairpins:
        sentences.append("Hairpins are shown for each gene's surest hits, and otherwise as means over all lines.")
    if not tables.exact:
        sentences.append("Numbers are rounded, also in downloads; hits.csv has every hit with all its digits.")
    return " ".join(sentences)
