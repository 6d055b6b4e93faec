"""The section of an arrayed screen's hits: genes, each gene's reagents, and each reagent's wells."""

import numpy as np
import pandas as pd

from torchdemeter.analysis.verdicts.findings import Verdict
from torchdemeter.reporting import reagent_evidence
from torchdemeter.reporting.page import Explorer, ExplorerPart, Field, View, listing_of
from torchdemeter.results.contrasts import target_rows
from torchdemeter.results.plate_hits import PlateHits

_GENE, _REAGENT = Field("gene", "Gene", searched=True), Field("reagent", "Reagent", searched=True)
_EFFECT = Field("effect", "Effect", 2), Field("sd", "SD", 2, "The uncertainty of the effect.")
_FDR = "The expected share of false hits among those that are at least this sure."
_LOCAL = Field("lfdr", "Chance it is false", "p", "The probability that this one is no hit: lfdr in the files.")
_UNSHRUNK = "The effect by plain means, which noise makes larger."
_GENES = (
    _GENE,
    *_EFFECT,
    Field("unshrunk_effect", "Unshrunk", 2, _UNSHRUNK),
    Field("fdr", "FDR", "p", _FDR),
    _LOCAL,
    Field("n_reagents", "Reagents", 0),
    Field("best_reagent", "Best reagent"),
)
_REAGENTS = (
    *_EFFECT,
    Field("raw_effect", "Unshrunk", 2, _UNSHRUNK),
    Field("bfdr", "FDR", "p", f"{_FDR} It is bfdr in the files."),
    _LOCAL,
    Field("plate", "Plate", searched=True),
    Field("well", "Well", searched=True),
)
_EVIDENCE = (
    Field("reagent", "Reagent"),
    Field("measured", "Measured", 2, "The reagent's unshrunk effect."),
    reagent_evidence.ON_TARGET,
    reagent_evidence.SEED,
    Field("bfdr", "FDR", "p", "Of the reagent itself, whether it acts through its gene or not."),
    Field("sequence", "Sequence"),
)
WELLS = (
    Field("sample", "Sample"),
    Field("plate", "Plate"),
    Field("well", "Well"),
    Field("reagent", "Reagent"),
    Field("role", "Role"),
    Field("reading", "Reading", 2, "As given."),
    Field("fall", "Fall in signal", 2, "After normalising, as in the heat maps. Blank if the well was left out."),
    Field("flagged", "Flagged"),
)


def hits_section(result: PlateHits, verdict: Verdict, wells: pd.DataFrame) -> tuple[Explorer, dict[str, pd.DataFrame]]:
    """The section and its tables, but for `wells`, which are those that the page holds."""
    hits, genes, fdr = result.hits, result.genes, result.record["settings"]["fdr"]
    named = (hits["gene"] != "").mean() > 0.5 and (hits["gene"] != hits["reagent"]).any()
    names = [_GENE, _REAGENT] if named else [_REAGENT, *[_GENE] * bool((hits["gene"] != hits["reagent"]).any())]
    tables = {"hits": hits}
    listings = [listing_of("hits", hits, [*names, *_REAGENTS], saved=list(hits), identity=["reagent"], fdr="bfdr")]
    views, parts = [View("Reagents")], [_wells_part(result, wells)]
    if len(genes):
        measures = {"measured": hits["raw_effect"], "on_target": hits["on_target"], "seed": hits["seed_effect"]}
        reagents = hits[["gene", "reagent", "bfdr", "sequence"]].join(
            pd.DataFrame(measures).round(2).astype(np.float32)
        )
        reagent, gene = target_rows(genes, hits)
        reagents = reagents.iloc[reagent].assign(gene=genes["gene"].to_numpy()[gene])
        tables |= {"genes": genes, "reagents": reagents}
        listings.append(listing_of("genes", genes, _GENES, saved=list(genes), identity=["gene"], fdr="fdr"))
        # Genes lead where they have several reagents to tell them from off-target effects.
        views.insert(int(genes["n_reagents"].median() < 2), View("Genes", 1))
        listing = listing_of("reagents", reagents, _EVIDENCE, identity=["reagent"])
        parts.insert(
            0,
            ExplorerPart(
                "Reagents of {gene}",
                reagent_evidence.CAPTION,
                listing,
                ["gene"],
                reagent_evidence.reagent_bars(reagents, "Effect"),
            ),
        )
    first = listings[views[0].listing]
    meaning = " ".join(line for line in result.record["meaning"].splitlines() if not line.startswith("lfdr"))
    section = Explorer(
        "hits",
        "Hits",
        f"{meaning} The surest come first. {reagent_evidence.HOW_TO}",
        listings,
        views,
        parts,
        lead=verdict.about("hits"),
        fdr=fdr,
        filtered=bool((tables[first.table][first.fdr] <= fdr).any()),
        reagents="reagents" * bool(len(genes)),
    )
    return section, tables


def _wells_part(result: PlateHits, wells: pd.DataFrame) -> ExplorerPart:
    fields = [field for field in WELLS if field.key not in ("reagent", "role")]
    caption = "Its replicates should agree. With two conditions, the effect is how much further the treated ones fall."
    if result.plate_quality.empty:
        fields, caption = [fields[0], Field("reading", "Value", 2)], "As given, before the samples' offsets."
    return ExplorerPart("Readings of {reagent}", caption, listing_of("wells", wells, fields), ["reagent"])
