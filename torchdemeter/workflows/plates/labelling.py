"""An arrayed screen's values for the model, and the model's results with their labels and their meaning in words."""

from dataclasses import asdict

import numpy as np
import pandas as pd

from torchdemeter import __version__
from torchdemeter.assays.arrayed.reagent_contents import Contents
from torchdemeter.assays.arrayed.screen import Screen, check_samples
from torchdemeter.errors import InputError
from torchdemeter.io.records import Record
from torchdemeter.library.pools import pool_sizes
from torchdemeter.models.shrinkht.genes import score_genes
from torchdemeter.models.shrinkht.inference import Fit
from torchdemeter.models.shrinkht.linear_terms import LinearTerms
from torchdemeter.models.shrinkht.scoring import FEWEST_REAGENTS, PlateScores, PlateValues, score
from torchdemeter.models.shrinkht.settings import Baseline, PlateSettings
from torchdemeter.results.plate_hits import TABLES, PlateHits
from torchdemeter.results.tables import conformed
from torchdemeter.stats.spread import column_medians

_OVERRULED = 8  # posterior SDs between a plain effect and its posterior mean
_AGAINST = {
    "positive": "the positive control",
    "negative": "the negative control",
    "mode": "an inactive reagent (the prior's mode)",
    "mean": "the average reagent (the prior's mean)",
}


def labelled_hits(screen: Screen, contents: Contents, settings: PlateSettings, fdr: float, record: Record) -> PlateHits:
    readings = screen.wells
    if len(screen.design.samples) == max(len(screen.design.conditions), 1):
        screen = screen.with_wells_as_replicates()
    reagents, controls, data = _measurements(screen, settings, record)
    settings = settings.for_factors(data.terms.factors)
    scores = score(data, settings, _default_baseline(screen, data, settings))
    baseline = scores.settings.baseline or "zero"
    meaning, call = _in_words(screen, settings, baseline, scores.edge)
    hits, controls = reagents.assign(**scores.reagents, gene=contents.genes), controls.assign(**scores.controls)
    hits["call"] = np.where(hits["bfdr"] <= fdr, call, "")
    controls["call"] = np.where(controls["lfdr"] <= fdr, call, "")
    _note(scores, settings, screen, hits, controls, record)
    hits = hits.assign(sequence=contents.sequences, on_target=np.nan, seed_effect=np.nan)
    genes, about_genes = _genes(scores, contents, hits, data.of_role("negative"))
    if genes is not None:
        genes["call"] = np.where(genes["fdr"] <= fdr, call.partition(",")[0], "")
    hits, genes = (
        None if table is None else table.iloc[np.lexsort((-settings.sign * table["effect"], table["lfdr"]))]
        for table in (hits, genes)
    )
    about = {
        "version": __version__,
        "meaning": meaning,
        "settings": asdict(scores.settings) | {"fdr": fdr, "normalise": screen.normalisation},
        "priors": _priors(scores.fit, settings),
        "noise_power": scores.power,
        "zero": scores.zero and asdict(scores.zero) | {"chosen": bool(settings.zero or settings.baseline)},
        "genes": about_genes,
        "log_likelihood": float(np.nansum(scores.reagents["log_likelihood"])),
        "offsets": dict(zip(screen.design.samples, scores.offsets.tolist(), strict=True)),
        "baseline_sd": scores.fit.hypothesis.error,
        "edge": scores.edge,
    }
    tables = {"hits": hits, "genes": genes, "controls": controls, "plate_quality": screen.quality, "wells": readings}
    return PlateHits(
        **{name: conformed(table, TABLES[name]) for name, table in tables.items()}, record=about | record.as_json()
    )


def _measurements(
    screen: Screen, settings: PlateSettings, record: Record
) -> tuple[pd.DataFrame, pd.DataFrame, PlateValues]:
    """Also the labels of the reagents and of the control wells."""
    design = screen.design
    terms = LinearTerms.of(design.treated, design.factors)
    (reagents, values), (controls, control_values) = screen.reagents(), screen.controls()
    known = terms.estimable(values)
    if known.sum() < (1 if settings.effect_prior and settings.noise_prior else FEWEST_REAGENTS):
        raise InputError(
            f"{screen.source} has {known.sum()} reagents with a value in every condition, and priors are learned from "
            f"{FEWEST_REAGENTS} or more. Check the map and the design, or give --effect-prior and --noise-prior."
        )
    check_samples(screen, values, FEWEST_REAGENTS)
    record.note("Reagents without a value in every condition have no result.", reagents["reagent"][~known])
    if screen.quality is not None and (screen.quality["zero"] == "undecided").any():
        values = terms.weaker(values, screen.reagents("other")[1], settings.sign)
    inert = None
    if screen.unit == "log2":
        inert = np.full(len(design.samples), 0.0) if screen.normalisation != "none" else column_medians(values)
    roles, kinds = controls["role"].to_numpy(object), pd.factorize(controls["reagent"])[0]
    data = PlateValues(screen.source, terms, values, control_values, roles, kinds, design.offsets, inert)
    return reagents, controls, data


def _genes(
    scores: PlateScores, contents: Contents, hits: pd.DataFrame, negative: np.ndarray
) -> tuple[pd.DataFrame | None, dict[str, object] | None]:
    """The table of genes, and their part of the record. The reagents' parts are filled into `hits`."""
    rows = np.flatnonzero(hits["effect"].notna())
    names, targets = contents.targets(rows)
    if not len(names):
        return None, None
    found = score_genes(scores, rows, targets, contents.sequences[rows], contents.kind, negative)
    for name, values in found.reagents.items():
        hits.loc[rows, name] = values
    of_pair = hits.iloc[rows[targets[:, 0]]].reset_index(drop=True)
    of_pair["n_sequences"] = pool_sizes(of_pair["sequence"].to_numpy()) * (of_pair["sequence"] != "")
    of_pair["strength"] = scores.settings.sign * (of_pair["unshrunk"] - of_pair["seed_effect"])
    by_gene = of_pair.groupby(targets[:, 1])
    genes = pd.DataFrame(found.genes).assign(
        gene=names,
        n_reagents=by_gene.size(),
        n_sequences=by_gene["n_sequences"].sum(),
        best_reagent=of_pair["reagent"][by_gene["strength"].idxmax()].to_numpy(),
    )
    single = float((genes["n_reagents"] == 1).mean())
    return genes, {"sequences": contents.kind, "single_share": single, "zero": found.zero}


def _note(
    scores: PlateScores,
    asked: PlateSettings,
    screen: Screen,
    hits: pd.DataFrame,
    controls: pd.DataFrame,
    record: Record,
) -> None:
    baseline, zero = scores.settings.baseline or "zero", scores.zero
    record.note("Reagents with one value throughout count towards no prior.", hits["reagent"][scores.stuck])
    failed = (f"{hits['reagent'].iat[i]} in sample {screen.design.samples[j]}" for i, j in np.argwhere(scores.failed))
    record.note("Values far from their replicates are taken for failed wells, and left out.", failed)
    if baseline in ("positive", "negative") and screen.design.offsets is not None:
        record.note("The design's offsets give way to those of the control wells.", [baseline])
    if scores.settings.noise_prior and not asked.noise_prior:
        record.note("Without replicates, the noise is learned from the control wells.", controls["reagent"].unique())
    if not np.isclose(scores.edge, asked.sign * asked.threshold, atol=0):
        past = "The negative controls lie" if zero and zero.source == "undecided" else "Inactive reagents lie just"
        record.note(f"{past} past the baseline, so a hit must pass them too.", [f"{scores.edge:.3g}"])
    if 2 * (hits["call"] != "").sum() > hits["lfdr"].count():
        record.note("Most reagents are hits against this baseline; --threshold asks for larger effects.", [baseline])
    if baseline == "positive" and not asked.baseline:
        record.note(
            "A hit must pass the positive control. To find weaker ones too, give --baseline negative or mode.",
            controls["reagent"][controls["role"] == baseline].unique(),
        )
    if asked.prior != "spike":
        far = asked.sign * (hits["raw_effect"] - hits["effect"]) > _OVERRULED * hits["sd"]
        record.note("This prior takes large effects for noise; --prior spike has heavier tails.", hits["reagent"][far])


def _default_baseline(screen: Screen, data: PlateValues, settings: PlateSettings) -> Baseline:
    if screen.design.offsets is not None:
        return "zero"
    # With one condition nothing cancels what the controls' own wells add, so they make a poor baseline.
    if screen.design.conditions or screen.normalisation == "controls":
        if data.of_role("positive").any() and screen.design.conditions:
            return "positive"
        if data.of_role("negative").any():
            return "negative"
        if screen.quality is None:
            return "zero"
    return "mode" if settings.prior == "spike" else "mean"


def _in_words(screen: Screen, settings: PlateSettings, baseline: Baseline, edge: float) -> tuple[str, str]:
    """What the effect and the lfdr mean, and what a hit does."""
    against = _AGAINST.get(baseline, "zero" if screen.design.offsets is None else "the design's offsets")
    if conditions := screen.design.conditions:
        effect = f"The effect is {conditions[0]!r} minus {conditions[1]!r}, in {screen.unit}, relative to {against}."
        positive = (
            f"sensitises: the signal falls further from {conditions[0]!r} to {conditions[1]!r} than the baseline's"
        )
        calls = "sensitises", "protects"
    else:
        effect = f"The effect is {against} minus the reagent, in {screen.unit}."
        positive = "lowers the signal, which in a viability screen means that it kills"
        calls = "lowers the signal", "raises the signal"
    null = f"{'<=' if settings.sign > 0 else '>='} {edge:.3g}"
    meaning = f"{effect}\nA positive effect means that the reagent {positive}.\nlfdr is P(effect {null})."
    return meaning, f"{calls[settings.sign < 0]}, relative to {against}"


def _priors(fit: Fit, settings: PlateSettings) -> dict[str, object]:
    """The effect's prior is counted from the offsets, where `baseline` is the zero of the reported effects."""
    prior = fit.effect
    components = {name: values.tolist() for name, values in asdict(prior).items()}
    effect = {
        "family": settings.prior,
        "mean": prior.mean,
        "sd": prior.sd,
        "mode": prior.mode,
        "baseline": fit.baseline,
    }
    return {"effect": effect | components, "noise": asdict(fit.noise), "nuisance_sd": fit.nuisance_sd}
