"""What `checkpoint.h5` holds, and reading and writing it as plain arrays."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np

from torchdemeter.io import hdf5
from torchdemeter.io.schemas import Dataset, Hdf5Format

# Sums over cell lines. x is a screen's scale, q its line's signal, and y the value less the line's deviations.
EVIDENCE = {
    "by_batch": ("batches hairpins 4", "Weighted sums of 1, x, x q and y."),
    "by_hairpin": ("hairpins 5", "Weighted sums of x^2, x^2 q, x^2 q^2, y x and y x q."),
    "deviation": ("effects", "The sum of the deviations."),
    "gene_efficacy": ("hairpins 3", "Its information, that times its estimate, and the part of this due to noise."),
    "seed_efficacy": ("hairpins 3", "The same for seeds."),
    "precision": ("batches hairpins", "Of a hairpin's knockdown, with the deviations integrated out."),
    "noise": ("hairpins 2", "Squared residuals over the screens' noise, and their degrees of freedom."),
    "spread": ("effects 4", "With w the precision of an unshrunk deviation d: (w d)^2, w, w^2 and w^2 x spread^2."),
    "signal_slope": ("genes 2", "Information on a gene's mean from unequal signal, and that times the estimate."),
}
# Each group's arrays, with their axes and meaning. An axis is a name or a length.
STATE = {
    "terms": {
        "gene_mean": ("genes", "The mean effect over the lines."),
        "seed_mean": ("seeds", "The mean effect over the lines."),
        "further_mean": ("further", "The mean effect over the lines."),
        "gene_spread": ("genes", "The prior SD of the deviations."),
        "seed_spread": ("seeds", "The prior SD of the deviations."),
        "further_spread": ("further", "The prior SD of the deviations."),
        "gene_efficacy": ("hairpins", "The share of its genes' effects that a hairpin shows."),
        "seed_efficacy": ("hairpins", "The share of its seeds' effects that it shows."),
        "off_target": ("hairpins", "What its genes and seeds do not explain."),
        "hairpin_offset": ("batches hairpins", "Added in every line of the batch."),
        "hairpin_noise": ("hairpins", "Multiplies the screens' noise variance."),
        "offset_variance": ("hairpins", "Adds to the noise, where too few lines measure the off-target effect."),
        "screen_signal": ("lines", "Multiplies the line's gene effects."),
        "screen_scale": ("batches lines", "Multiplies all effects."),
        "screen_offset": ("batches lines", "Added to every hairpin."),
        "noise_variance": ("batches lines", "Of the screen's noise."),
    },
    "evidence": {name: (f"minibatches {axes}", meaning) for name, (axes, meaning) in EVIDENCE.items()},
    "reference": {
        **EVIDENCE,
        "hairpin_lines": ("hairpins", "The reference's lines that measure the hairpin."),
        "effect_lines": ("effects", "The reference's lines that measure the effect."),
    },
    "stopping": {"watched": ("watched", "What the stopping rule saw after the last epoch.")},
    "census": {
        "hairpin_values": ("batches hairpins", "The number of values."),
        "hairpin_lines": ("hairpins", "The lines that measure it."),
        "effect_lines": ("effects", "The lines that measure it."),
        "screen_values": ("batches lines", "The number of values."),
        "screen_mean": ("batches lines", "Their mean, in log2."),
        "screen_sd": ("batches lines", "Their SD, in log2."),
    },
    "shared": {
        "off_target_variance": ("hairpins", "The posterior variance of off_target."),
        "hairpin_offset_variance": ("batches hairpins", "The posterior variance of hairpin_offset."),
        # The default.
        "further_variance": ("further", "The posterior variance of further_mean."),
        "zero": ("zero_fields", "Where zero was put, and why. NaN until that is settled."),
        "means_loss": ("", "What the hairpins' means add to the loss."),
        "reference_precision": ("hairpins", "Of the hairpin's mean, from a reference."),
        "hairpin_offset_prior_variance": ("", "The learned prior variance of hairpin_offset."),
        "spread_likelihood": ("genes spreads", "Of each spread on a grid."),
        "signal_log_likelihood": ("genes levels", "Of each mean on a grid, from the lines' unequal signal."),
        "unshrunk_mean": ("2 genes", "The gene's mean without its prior, and the variance of that."),
        "efficacy_information": ("hairpins", "On gene_efficacy, from differences between lines."),
        "on_target_log_odds": ("2 hairpins", "That it follows its genes: from all values, and between lines alone."),
        # The paper preset.
        "level": ("effects", "The mean effect plus the mean of the deviations."),
        "shift": ("batches", "The part of the screens' offsets that is fitted with the shared terms."),
        "mean_variance": ("effects", "The posterior variance of the mean effects."),
        "screen_offset_variance": ("batches lines", "The posterior variance of screen_offset."),
        "first_off_target": ("hairpins", "The first stage's point estimate."),
        "first_hairpin_offset": ("batches hairpins", "The first stage's point estimate."),
        "first_screen_offset": ("batches lines", "The first stage's point estimate."),
    },
    "screens": {
        "offset_uncertainty": ("batches lines", "The posterior variance of screen_offset."),
        "scale_uncertainty": ("batches lines", "The posterior variance of screen_scale."),
        "signal_uncertainty": ("lines", "The posterior variance of screen_signal."),
        "noise_degrees": ("batches lines", "The degrees of freedom of noise_variance."),
        "batch_priors": ("batches 5", "The prior mean and variance of the offset and of the scale; the mean noise."),
        "means": ("2 hairpins", "The hairpin's on-target and off-target mean."),
        "shared_variance": ("hairpins", "Of its deviations, counted once for each hairpin that shares them."),
        "mean_uncertainty": ("batches hairpins", "The posterior variance of its mean in the batch."),
        "level_variance": ("genes", "The posterior variance of gene_mean."),
    },
    "spread_prior": {
        "base_weights": ("bases", "Of the spreads of genes without an effect."),
        "rise_weights": ("rises", "Of the slopes by which a gene's spread grows with its mean."),
        "outlier_weights": ("1", "Training has no outlying lines."),
    },
    "noise_prior": {
        "rise": ("", "How hairpin_noise grows with the square of depth."),
        "depth": ("hairpins", "How far its mean lies below that of a harmless hairpin."),
        "expected": ("hairpins", "The hairpin_noise that this leads one to expect."),
    },
    "seed_efficacy_prior": {"shares": ("classes 1", "Of poor, middling and good hairpins.")},
    "gene_efficacy_prior": {"shares": ("classes 1", "Of poor, middling and good hairpins.")},
    "gene_mean_prior": {
        "weights": ("gene_components", "Of inert genes, weak effects and hits."),
        "counts": ("gene_components", "The weight of the starting prior, in genes."),
    },
    "chance_prior": {"weights": ("chance_components", "Of the Gaussians of a hairpin's chance effect.")},
    "gene_model": {
        "zero": ("hairpins", "The mean of an inert hairpin of its group."),
        "inert": ("genes", "1 for a trusted negative control."),
        "anchors": ("hairpins", "1 for those that have a say in where zero lies."),
        "seed_effect": ("hairpins", "What the seeds of other genes' hairpins predict."),
        "seed_variance": ("hairpins", "The variance of that."),
        "composition_effect": ("hairpins", "What the rest of the sequence predicts."),
        "widening": ("", "How the chance effect grows with the predicted toxicity."),
    },
    "gene_levels": {
        "log_likelihood": ("genes levels", "Of each mean on a grid, from the hairpins' means."),
        "left_out": ("pairs 2", "For each hairpin and gene: the gene's mean and variance without that hairpin."),
    },
    "seed_words": {
        "codes": ("words", "The words that occur."),
        "coefficients": ("words fits", "From all hairpins, from each fold of genes left out, and of random probes."),
        "variances": ("families", "The learned prior variance of each family of words."),
        "curvature": ("words", "The information on each coefficient."),
    },
    "composition": {
        "coefficients": ("features", "Of bases at each place, and of short words anywhere."),
        "factor": ("", "Their learned prior variance."),
    },
    "posterior": {
        "lone_hairpin_odds": ("", "The prior odds that a hairpin follows some other gene."),
        "shape_evidence": ("genes shapes", "The log-likelihood of each spread and kind of outlying line."),
        "reference_shape_evidence": ("genes shapes", "A reference's part of it."),
    },
    "outlier_prior": {
        "base_weights": ("bases", "As in spread_prior, learned beside the outlying lines."),
        "rise_weights": ("rises", "Likewise."),
        "outlier_weights": ("outliers", "Of the kinds of outlying line."),
    },
    "subclass": {
        "values": ("parameters", "Those that a subclass adds, one after another."),
        "gradient": ("parameters", "Of the loss, so far in this epoch."),
        "last_gradient": ("parameters", "At the last step."),
        "step_size": ("parameters", "Rprop's."),
        "first_step_size": ("parameters", "Rprop's first."),
        "hairpin_scores": ("2 hairpins", "The sum of each hairpin's scores in this epoch, and their number."),
    },
}
AXES = {f"{group}/{name}": tuple(axes.split()) for group, arrays in STATE.items() for name, (axes, _) in arrays.items()}

CHECKPOINT = Hdf5Format(
    name="torchdemeter-checkpoint",
    version=2,
    meaning=(
        "The whole state of a fit between two steps, whatever its device and ranks. Effects are in units of "
        "progress.unit. Axes are those of the run's results.h5; effects are the genes, the seeds and any further "
        "effects. A fit has those arrays that its model needs. In the evidence, x is a screen's scale, q its line's "
        "signal, and y the value less the line's deviations."
    ),
    datasets=(
        Dataset("identity", "text", (), "JSON: the settings, and fingerprints of the inputs."),
        Dataset("progress", "text", (), "JSON: the stage, the step, the unit and the epochs so far."),
        Dataset("by_line/*", "float", ("lines", "effects"), "The deviations, and the paper's first_effects."),
        *(
            Dataset(f"state/{group}/{name}", "float", tuple(axes.split()), meaning, required=False)
            for group, arrays in STATE.items()
            for name, (axes, meaning) in arrays.items()
        ),
    ),
)

# Format 1 named its flat arrays after attributes. Its model of the genes' means is learned anew from the evidence.
_GROUPS_OF_FORMAT_1 = {
    "priors.module": "terms",
    "priors.census": "census",
    "priors.screens": "screens",
    "priors": "shared",
    "priors.gene_prior": "spread_prior",
    "mixture": "posterior",
    "mixture.prior": "outlier_prior",
    "earlier": "reference",
    "": "stopping",
}
_NAMES_OF_FORMAT_1 = {
    "known_precision": "reference_precision",
    "batch_variance": "hairpin_offset_prior_variance",
    "stray_odds": "lone_hairpin_odds",
    "earlier_shape_evidence": "reference_shape_evidence",
}


class Checkpoint:
    """An open checkpoint of either format."""

    def __init__(self, path: Path) -> None:
        self.path, self.file = path, hdf5.open_checked(path, CHECKPOINT)
        self.identity, self.progress = (hdf5.read_json(self.file, name) for name in ("identity", "progress"))
        self.migrated = "terms" in self.file

    def state(self) -> dict[str, np.ndarray]:
        """The arrays, by their names in `AXES`."""
        with hdf5.damage_reported(self.path):
            if self.migrated:
                return self._state_of_format_1()
            return {name: hdf5.read(self.file, f"state/{name}") for name in AXES if f"state/{name}" in self.file}

    def row(self, matrix: str, line: int) -> np.ndarray:
        with hdf5.damage_reported(self.path):
            return self.file[f"by_line/{matrix}"][line]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.file.close()

    def _state_of_format_1(self) -> dict[str, np.ndarray]:
        flat = {name: hdf5.read(self.file, f"terms/{name}/values") for name in self.file["terms"]}
        sizes = {"genes": len(flat["priors.module.gene_mean"]), "hairpins": len(flat["priors.module.off_target"])}
        sizes["lines"], sizes["effects"] = self.file["by_line/deviations"].shape
        sizes["batches"] = len(flat["priors.module.screen_scale"]) // sizes["lines"]

        def shape(axes: Iterable[str]) -> list[int]:
            return [int(axis) if axis.isdecimal() else sizes.get(axis, -1) for axis in axes]

        state = {}
        for old, values in flat.items():
            owner, _, attribute = old.rpartition(".")
            name = f"{_GROUPS_OF_FORMAT_1.get(owner)}/{_NAMES_OF_FORMAT_1.get(attribute, attribute)}"
            if name in AXES and values.size:
                state[name] = values.reshape(shape(AXES[name]))
        ends = np.cumsum([np.prod(shape(axes.split())) for axes, _ in EVIDENCE.values()])
        for old, group in (("held", "evidence"), ("earlier.evidence", "reference")):
            fields = np.split(flat[old].reshape(-1, ends[-1]), ends[:-1], axis=1) if old in flat else ()
            for field, values in zip(EVIDENCE, fields, strict=False):
                state[f"{group}/{field}"] = values.reshape(shape(AXES[f"{group}/{field}"]))
        return state


def write_checkpoint(
    path: Path,
    identity: dict[str, Any],
    progress: dict[str, Any],
    state: Mapping[str, np.ndarray],
    lines: int,
    rows: Iterable[tuple[str, int, np.ndarray]],
) -> None:
    """`rows` yields the name of a matrix of `lines`, a line, and the rows from there on."""
    with hdf5.create(path, CHECKPOINT) as file:
        hdf5.write_json(file, "identity", identity)
        hdf5.write_json(file, "progress", progress)
        for name, values in state.items():
            hdf5.write(file, f"state/{name}", values)
        for name, first, values in rows:
            if not first:
                width = values.shape[1]
                file.create_dataset(f"by_line/{name}", (lines, width), "f4", chunks=(1, width), fletcher32=True)
            file[f"by_line/{name}"][first : first + len(values)] = values


def read_header(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return what fit a checkpoint belongs to, and how far it got."""
    with Checkpoint(path) as checkpoint:
        return checkpoint.identity, checkpoint.progress
