"""What the report of a fit says."""

from collections.abc import Sequence

import pandas as pd

from torchdemeter.analysis.verdicts import fits as verdict
from torchdemeter.io.words import counted
from torchdemeter.reporting import citations
from torchdemeter.reporting.fits import charts
from torchdemeter.reporting.fits.gene_table import explorer
from torchdemeter.reporting.page import Page, Panel
from torchdemeter.results.reader import Results


def page(run: Results, only: Sequence[str]) -> Page:
    table, by_line = explorer(run, only), verdict.separation(run)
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
        verdict=verdict.judge_fit(run, by_line),
        panels=_panels(run, by_line),
        tables={"Batches": _batch_table(run, by_line)} if len(run.labels("batches")) > 1 else {},
        explorer=table,
        methods=_methods(run, sizes),
        references=[citations.DEMETER2, citations.PYRO],
        record=run.record,
    )


def _panels(run: Results, by_line: pd.Series) -> list[Panel]:
    panels = [
        (
            "Gene effects",
            "Most genes should lie near 0, and essential genes well to the left.",
            charts.effects(run),
        ),
        (
            "Control separation",
            "Positive against negative controls, from each line's own data. Below -1 is clear; above -0.5, in red, "
            "is a failed screen.",
            by_line.notna().any() and charts.separation_by_line(by_line),
        ),
        (
            "Screen signal",
            "How strongly each line shows gene knockdown. The effects are corrected for it, so a low signal means "
            "wider errors.",
            len(by_line) > 1 and charts.screen_signal(run),
        ),
        (
            "Hairpin efficacies",
            "The share of its gene's effect, and of its seeds', that each hairpin shows.",
            charts.efficacies(run),
        ),
        (
            "Convergence",
            "The fit ends when the effects stop moving. Priors that are still being learned can raise the loss.",
            charts.convergence(run),
        ),
        (
            "Screens and batches",
            "A point for each screen. The best lie to the right, where effects are strong, and low, where noise is.",
            len(run.screens) > 1 and charts.batches(run),
        ),
    ]
    return [Panel(title, caption, {title: chart}) for title, caption, chart in panels if chart]


def _batch_table(run: Results, by_line: pd.Series) -> pd.DataFrame:
    screens = verdict.screen_table(run)
    screens = screens.assign(ssmd=screens["cell_line"].map(by_line), shared=screens["cell_line"].duplicated(keep=False))
    by_batch = screens.groupby("batch", sort=False)
    hairpins = pd.Series(pd.notna(run.array("hairpin_offsets/mean")).sum(1), run.labels("batches"))
    columns = {
        "Lines": by_batch.size(),
        "Also in another batch": by_batch["shared"].sum(),
        "Hairpins": hairpins,
        "Median scale": by_batch["scale"].median(),
        "Median noise SD": by_batch["noise_sd"].median(),
        "Median SSMD of its lines": by_batch["ssmd"].median(),
    }
    return pd.DataFrame(columns).dropna(axis=1, how="all").rename_axis("Batch").reset_index()


def _methods(run: Results, sizes: dict[str, str]) -> str:
    record, kind = run.record, run.array("library/sequence_kind")
    paper = record["settings"]["preset"] == "paper"
    reference = any(source["role"] == "reference" for source in record["inputs"])
    sentences = [
        f"Fold changes of {sizes['hairpins']} in {sizes['lines']} ({sizes['batches']}) were analysed with torchdemeter "
        f"{record['version']}, using the DEMETER2 model (McFarland et al. 2018).",
        "Seed effects were not modelled." if kind == "none" else f"Each hairpin had two 7-base seeds ({kind} layout).",
        "The priors were fixed Gaussians, as in the paper."
        if paper
        else "The priors were learned from the data, with a mixture for rare dependencies.",
        "Posteriors were approximated by stochastic variational inference in Pyro (Bingham et al. 2019).",
        *["The screens were scored against a reference run, on its scale."] * reference,
        "Gene effects were scaled so that the median negative control is 0 and the median positive control -1."
        if run.scale.from_controls
        else "Gene effects are in log2 fold-change units.",
        f"The dependency probability is that of an effect below {record['settings']['threshold']:g}.",
    ]
    return " ".join(sentences)
