"""What the report of a fit says."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from torchdemeter.analysis.verdicts import fits as verdict
from torchdemeter.io.names import counted
from torchdemeter.reporting import citations
from torchdemeter.reporting.fits import charts
from torchdemeter.reporting.fits.hits import hits_section
from torchdemeter.reporting.fits.tables import fit_tables
from torchdemeter.reporting.page import Field, Gallery, Page, Panel, panels, table_section
from torchdemeter.reporting.samples import sample_sections
from torchdemeter.results.reader import Results

_SCREENS = (
    Field("cell_line", "Cell line", searched=True),
    Field("batch", "Batch", searched=True),
    Field("failed", "Failed", about="It shows almost none of the effects that other lines share. Do not use it."),
    Field("ssmd", "Control SSMD", 2, "Of the line's positive against its negative controls. Below -1 is clear."),
    Field("strength", "Strength", 2, "The screen's scale times the line's screen signal. It multiplies gene effects."),
    Field("noise_sd", "Noise SD", 2, "Of one hairpin's log2 fold change."),
)
_BATCHES = (
    Field("batch", "Batch", searched=True),
    Field("lines", "Lines", 0),
    Field("shared", "Also in another batch", 0),
    Field("hairpins", "Hairpins", 0),
    Field("scale", "Median scale", 2),
    Field("noise_sd", "Median noise SD", 2),
    Field("ssmd", "Median control SSMD", 2),
)


def page(run: Results, only: Sequence[str], genes: Sequence[str]) -> Page:
    """The lines `only` and the `genes` are shown in full, however large the run."""
    by_line, held = verdict.separation(run), fit_tables(run, only, genes)
    judged = verdict.judge_fit(run, by_line)
    screens = verdict.screen_table(run).assign(ssmd=lambda table: table["cell_line"].map(by_line))
    screens["failed"] = screens["cell_line"].map(run.lines["signal_floored"])
    screens = screens.sort_values(["failed", "ssmd", "strength"], ascending=[False, False, True])
    sections, tables = sample_sections(run.record)
    sections[:0] = hits_section(run, held, judged, only), Gallery("quality", "Did it work?", _quality(run, by_line))
    tables |= {"genes": held.genes, "effects": held.effects, "hairpins": held.hairpins}
    if len(screens) > 1:
        tables["screens"] = screens[[field.key for field in _SCREENS]]
        caption = "A screen is one cell line in one batch. The worst come first."
        sections.append(table_section("screens", "Screens", caption, screens, _SCREENS))
    if len(run.labels("batches")) > 1:
        tables["batches"] = _batch_table(run, screens)
        caption = "Lines that are in several batches tie the batches together."
        sections.append(table_section("batches", "Batches", caption, tables["batches"], _BATCHES))
    nouns = {
        "genes": ("gene", ""),
        "hairpins": ("hairpin", ""),
        "lines": ("cell line", ""),
        "batches": ("batch", "batches"),
    }
    sizes = {axis: counted(len(run.file[f"{axis}/id"]), *noun) for axis, noun in nouns.items()}
    return Page(
        title="Gene dependencies",
        subtitle=", ".join(sizes.values()),
        verdict=judged,
        sections=[*sections, Gallery("fit", "The fit", _diagnostics(run))],
        tables=tables,
        methods=_methods(run, sizes),
        references=[citations.DEMETER2, citations.PYRO],
        record=run.record,
    )


def _quality(run: Results, by_line: pd.Series) -> list[Panel]:
    return panels(
        (
            "Gene effects",
            "Most genes should lie near 0, and essential genes well to the left.",
            charts.effects(run),
        ),
        (
            "Control separation",
            "The SSMD of positive against negative controls, from each line's own data. Below -1 is clear; above "
            "-0.5, in red, is a failed screen.",
            bool(by_line.notna().any()) and charts.separation_by_line(by_line),
        ),
        (
            "Screen signal",
            "How strongly each line shows gene knockdown. The effects are corrected for it, so a low signal means "
            "wider errors.",
            len(by_line) > 1 and charts.screen_signal(run),
        ),
        (
            "Screens and batches",
            "A point for each screen. The best lie to the right, where effects are strong, and low, where noise is.",
            len(run.screens) > 1 and charts.batches(run),
        ),
    )


def _diagnostics(run: Results) -> list[Panel]:
    return panels(
        (
            "Hairpin efficacies",
            "The share of its gene's effect, and of its seeds', that each hairpin shows.",
            charts.efficacies(run),
        ),
        (
            "Convergence",
            "The loss after each epoch. The fit ends when the effects stop moving.",
            charts.convergence(run),
        ),
    )


def _batch_table(run: Results, screens: pd.DataFrame) -> pd.DataFrame:
    by_batch = screens.assign(shared=screens["cell_line"].duplicated(keep=False)).groupby("batch")
    table = (
        by_batch[["scale", "noise_sd", "ssmd"]].median().assign(lines=by_batch.size(), shared=by_batch["shared"].sum())
    )
    hairpins = pd.notna(run.array("hairpin_offsets/mean")).sum(1)
    return table.reindex(run.labels("batches")).assign(hairpins=hairpins).reset_index()


def _inference(record: dict[str, Any]) -> list[str]:
    """What was variational, and what was not."""
    model, sentences = record.get("model", {}), []
    if changes := [*model.get("overrides", ()), *model.get("effects", ())]:
        sentences.append(f"The model was extended by the user ({model['class']}: {', '.join(changes)}).")
    if model.get("without"):
        sentences.append(f"These parts of the model were switched off: {', '.join(model['without'])}.")
    if record["training"].get("own_loop"):
        return [*sentences, "The model was trained by the user's own loop, and its posterior taken to be Gaussian."]
    variational = "were approximated by stochastic variational inference in Pyro (Bingham et al. 2019)."
    if record["settings"]["preset"] == "paper":
        return [
            *sentences,
            "The priors were fixed Gaussians, as in the paper. Efficacies, screen signals and scales were point "
            f"estimates from block coordinate ascent. The other terms' posteriors {variational}",
        ]
    rare = "deviation_prior" not in model.get("overrides", ()) and "rare-dependencies" not in model.get("without", ())
    return [
        *sentences,
        f"Each cell line's own effects and the hairpins' means {variational}",
        "The other steps were not variational. Priors, noise and efficacies were estimated by empirical Bayes, genes' "
        "means were integrated on a grid, and sequence effects were predicted with each gene's hairpins left out.",
        *["Effects were finally reweighted under a mixture prior for rare dependencies."] * rare,
    ]


def _methods(run: Results, sizes: dict[str, str]) -> str:
    record, kind = run.record, run.array("library/sequence_kind")
    reference = any(source["role"] == "reference" for source in record["inputs"])
    sentences = [
        f"Fold changes of {sizes['hairpins']} in {sizes['lines']} ({sizes['batches']}) were analysed with torchdemeter "
        f"{record['version']}, using the DEMETER2 model (McFarland et al. 2018).",
        "Seed effects were not modelled." if kind == "none" else f"Each hairpin had two 7-base seeds ({kind} layout).",
        *_inference(record),
        *["The screens were scored against a reference run, on its scale."] * reference,
        "Gene effects were scaled so that the median negative control is 0 and the median positive control -1."
        if run.scale.from_controls
        else "Gene effects are in log2 fold-change units.",
        f"The dependency probability is that of an effect below {record['settings']['threshold']:g}.",
    ]
    return " ".join(sentences)
