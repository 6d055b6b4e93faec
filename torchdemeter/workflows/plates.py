"""Hits from an arrayed screen."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Literal, get_args

from torchdemeter.analysis.plate_scoring import Baseline, score
from torchdemeter.assays.arrayed.normalisation import Method
from torchdemeter.assays.arrayed.screen import Reading, read_screen
from torchdemeter.errors import InputError
from torchdemeter.io.records import Record
from torchdemeter.io.tables import Source
from torchdemeter.io.words import one_or_many
from torchdemeter.models.shrinkht.settings import PRESETS, Family
from torchdemeter.results.plate_hits import PlateHits
from torchdemeter.workflows.judged import JudgedPlateHits
from torchdemeter.workflows.options import Preset, check_choice, chosen_preset
from torchdemeter.workflows.report import save_with_report


def plates(
    table: Source,
    design: Source | None = None,
    *,
    map: Source | None = None,
    flags: Source | None = None,
    untreated: str | None = None,
    nuisance: str | Sequence[str] = (),
    positive: str | Sequence[str] = (),
    negative: str | Sequence[str] = (),
    log: bool | None = None,
    normalise: Method | None = None,
    preset: Preset | None = None,
    baseline: Baseline | None = None,
    direction: Literal["positive", "negative"] = "positive",
    threshold: float = 0.0,
    fdr: float = 0.1,
    prior: Family | None = None,
    effect_prior: tuple[float, float] | None = None,
    noise_prior: tuple[float, float] | None = None,
    nuisance_sd: float | Mapping[str, float] | None = None,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
) -> JudgedPlateHits:
    """Find the reagents that sensitise cells to a treatment, or with one condition, those that lower the signal.

    Every table is a path or a DataFrame.

    Args:
        table: Raw wells (long, wide, grids, or cellHTS2's plate list), or a normalised matrix of reagents by samples.
        design: Each sample's `treatment` and `assay`. A long table or a plate list may hold these itself.
        map: Each well's `reagent`, `gene` and `role`, unless the table holds them.
        flags: Wells to leave out.
        untreated: The reference condition, where the names do not tell.
        nuisance: Columns of the design that are nuisance factors, beyond `assay`, `replicate` and `batch`.
        positive, negative: The reagents, genes or roles that are the controls, in place of those marked so.
        log: Whether to take log2. By default, raw wells are logged and a matrix is not.
        normalise: How plate effects are taken out of raw wells.
        preset: "paper" is the model of van de Wiel et al. 2013, with a log-concave prior.
        baseline: What has an effect of zero: a control, the prior's mode or mean, or the offsets as given.
        direction, threshold: A hit's effect has this sign, and lies further than `threshold` from zero.
        fdr: The Bayesian FDR at which hits are called.
        prior: The family of the effect's prior.
        effect_prior: Fixes a Gaussian prior, by its mean and SD.
        noise_prior: Fixes the gamma prior of the noise precision, by its shape and rate.
        nuisance_sd: Fixes the SD of every nuisance factor's effects, or of those named.
        out, overwrite: A folder to save the results in, and whether files there may be replaced.
    """
    preset = chosen_preset(preset)
    check_choice("--baseline", baseline, get_args(Baseline))
    check_choice("--normalise", normalise, get_args(Method))
    if not 0 < fdr < 1:
        raise InputError(f"--fdr is {fdr}. Give a share between 0 and 1, such as 0.1.")
    sds = nuisance_sd if isinstance(nuisance_sd, Mapping) else {} if nuisance_sd is None else {"": nuisance_sd}
    settings = replace(
        PRESETS[preset],
        prior=prior or (PRESETS[preset].prior if effect_prior is None else "gaussian"),
        direction=direction,
        threshold=float(threshold),
        effect_prior=effect_prior,
        noise_prior=noise_prior,
        nuisance_sd={name: float(sd) for name, sd in sds.items()},
    )
    output = None if out is None else PlateHits.output(out, (table, design, map, flags), overwrite=overwrite)
    record = Record()
    factors, positives, negatives = (one_or_many(names) for names in (nuisance, positive, negative))
    how = Reading(map, flags, untreated, factors, positives, negatives, log, normalise)
    screen = read_screen(table, design, how, "regression" if preset == "paper" else "robust", record)
    result = score(screen, settings, baseline, float(fdr), record)
    result.record["settings"]["preset"] = preset
    if output:
        save_with_report(result, output)
    return JudgedPlateHits(**vars(result))
