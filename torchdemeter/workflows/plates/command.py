"""Hits from an arrayed screen."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Annotated

from msgspec import Meta

from torchdemeter.assays.arrayed.normalisation import Method
from torchdemeter.assays.arrayed.reagent_contents import read_contents
from torchdemeter.assays.arrayed.screen import Reading, read_screen
from torchdemeter.io.names import one_or_many
from torchdemeter.io.options import NonNegative
from torchdemeter.io.records import Record
from torchdemeter.io.tables import Source
from torchdemeter.library.controls import ZeroChoice
from torchdemeter.library.seeds import KindOrNone
from torchdemeter.models.shrinkht.settings import PRESETS, Baseline, Direction, Family
from torchdemeter.results.plate_hits import PlateHits
from torchdemeter.workflows.judged import JudgedPlateHits
from torchdemeter.workflows.options import Preset, command
from torchdemeter.workflows.plates.labelling import labelled_hits
from torchdemeter.workflows.report import save_with_report


@command
def plates(
    table: Source,
    design: Source | None = None,
    *,
    map: Source | None = None,
    library: Source | Sequence[Source] | None = None,
    sequences: KindOrNone | None = None,
    flags: Source | None = None,
    value: str | None = None,
    untreated: str | None = None,
    nuisance: str | Sequence[str] = (),
    positive: str | Sequence[str] = (),
    negative: str | Sequence[str] = (),
    log: bool | None = None,
    normalise: Method | None = None,
    preset: Preset = "default",
    baseline: Baseline | None = None,
    zero: ZeroChoice | None = None,
    direction: Direction = "positive",
    threshold: NonNegative = 0.0,
    fdr: Annotated[float, Meta(gt=0, lt=1)] = 0.1,
    prior: Family | None = None,
    effect_prior: tuple[float, float] | None = None,
    noise_prior: tuple[float, float] | None = None,
    nuisance_sd: float | Mapping[str, float] | None = None,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
) -> JudgedPlateHits:
    """Find the reagents and genes that are hits in arrayed siRNA plates (ShrinkHT).

    A hit sensitises cells to a treatment or, with one condition, lowers the signal.

    Args:
        table: Raw wells (a long or wide table, grids, or cellHTS2's Platelist.txt), or a normalised matrix of reagents
            by samples.
        design: Each sample's treatment and assay, and optionally its offset. A long table or a plate list may hold
            these itself.
        map: Each well's reagent, gene, role and sequence, as a table or as grids, unless the table holds them.
        library: The vendor's sheets, with each reagent's id, gene and sequence, or a pool's sequences.
        sequences: Their kind: sirna for sense strands, guide for antisense strands, trc or mir30 for hairpins, or none
            to correct no seed effects. By default sirna, unless the sheet shows another.
        flags: Wells to leave out, by plate, well and optionally sample.
        value: The read, grid or column that holds the readings, where a file has several: its name, part of its name,
            or its number.
        untreated: The reference condition, where the names do not tell.
        nuisance: Columns of the design that are nuisance factors, beyond assay, replicate and batch.
        positive: The positive control's reagents, genes or roles, in place of those marked so.
        negative: The negative control's, likewise.
        log: Take log2. By default, raw wells are logged and a matrix is not.
        normalise: How plate effects are taken out of raw wells. By default robust, and regression for the paper preset.
        preset: "paper" is the model of van de Wiel et al. 2013, with a log-concave prior.
        baseline: What has an effect of zero: a control, the prior's mode or mean, or the offsets as given.
        zero: Where inert reagents lie on every plate: at the negative controls, or in the bulk of the library. By
            default the data decide, and where they cannot, a hit must hold under both.
        direction: The sign of a hit's effect. Positive is sensitising or lethal.
        threshold: How far from the baseline a hit must lie.
        fdr: The Bayesian FDR at which hits are called.
        prior: The family of the effect's prior. By default spike, and log-concave for the paper preset.
        effect_prior: Fixes a Gaussian prior of the effect, by its mean and SD.
        noise_prior: Fixes the gamma prior of the noise precision, by its shape and rate.
        nuisance_sd: Fixes the SD of every nuisance factor's effects, or of those named.
        out: The folder for hits.csv and the other results.
        overwrite: Replace what is already there.
    """
    sds = nuisance_sd if isinstance(nuisance_sd, Mapping) else {} if nuisance_sd is None else {"": nuisance_sd}
    settings = replace(
        PRESETS[preset],
        prior=prior or (PRESETS[preset].prior if effect_prior is None else "gaussian"),
        baseline=baseline,
        zero=zero,
        direction=direction,
        threshold=float(threshold),
        effect_prior=effect_prior,
        noise_prior=noise_prior,
        nuisance_sd={name: float(sd) for name, sd in sds.items()},
    )
    output = None if out is None else PlateHits.output(out, (table, design, map, flags), overwrite=overwrite)
    record = Record()
    factors, positives, negatives = (one_or_many(names) for names in (nuisance, positive, negative))
    how = Reading(map, flags, untreated, factors, positives, negatives, log, normalise, value, zero)
    screen = read_screen(table, design, how, "regression" if preset == "paper" else "robust", record)
    result = labelled_hits(
        screen, read_contents(screen.reagents()[0], library, sequences, record), settings, float(fdr), record
    )
    result.record["settings"]["preset"] = preset
    if output:
        save_with_report(result, output)
    return JudgedPlateHits(**vars(result))
