"""Arrayed screens with known effects, drawn from the model."""

import numpy as np
import pandas as pd

from torchdemeter.io.grids import ROW_LETTERS


def simulate_matrix(
    effects: np.ndarray,
    rng: np.random.Generator,
    *,
    replicates: int = 3,
    noise_sd: np.ndarray | None = None,
    assay_sd: float = 0.1,
    level_sd: float = 0.5,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a normalised matrix and its design. By default, each reagent's noise is like the paper's screen's."""
    count = len(effects)
    noise_sd = rng.gamma(3.2, 1 / 0.11, count) ** -0.5 if noise_sd is None else noise_sd
    assay, untreated = np.repeat(np.arange(replicates), 2), np.tile([True, False], replicates)
    by_assay = rng.normal(0, assay_sd, (count, replicates)) * (np.arange(replicates) > 0)
    values = rng.normal(0, level_sd, (count, 1)) + np.outer(effects, untreated) + by_assay[:, assay]
    values += noise_sd[:, None] * rng.standard_normal(values.shape)
    samples = [f"s{i + 1}" for i in range(len(assay))]
    treatment = np.where(untreated, "untreated", "treated")
    design = pd.DataFrame({"sample": samples, "treatment": treatment, "assay": assay + 1})
    return pd.DataFrame(values, pd.Index([f"siRNA{i + 1}" for i in range(count)], name="reagent"), samples), design


def simulate_wells(
    effects: np.ndarray,
    rng: np.random.Generator,
    *,
    replicates: int = 3,
    shape: tuple[int, int] = (8, 12),
    positive_effect: float = 0.5,
    edge_effect: float = -0.3,
) -> pd.DataFrame:
    """Return a long table of raw readings, on plates with this many rows and columns.

    `effects` are counted from the negative control, which fills each plate's first column; the positive control fills
    its last. Each physical plate has its own gain, and its own share of `edge_effect` in the first and last rows.
    """
    rows, columns = shape
    plates = -(-len(effects) // (rows * (columns - 2)))
    plate, row, column = np.indices((plates, rows, columns)).reshape(3, -1)
    role = np.select([column == 0, column == columns - 1], ["negative", "positive"], "empty").astype(object)
    filled = np.flatnonzero(role == "empty")[: len(effects)]
    reagent, effect = role.copy(), positive_effect * (role == "positive")
    role[filled], reagent[filled], effect[filled] = "sample", [f"siRNA{i + 1}" for i in range(len(effects))], effects
    matrix, design = simulate_matrix(effect, rng, replicates=replicates, level_sd=0)
    level = rng.normal(0, 0.3, len(role)) * (role == "sample") - effect  # it is the treated wells that fall
    at_edge = (row == 0) | (row == rows - 1)
    wells = pd.DataFrame(
        {
            "plate": [f"P{number + 1}" for number in plate],
            "well": [f"{ROW_LETTERS[r]}{c + 1:02}" for r, c in zip(row, column, strict=True)],
            "reagent": reagent,
            "role": role,
        }
    )
    samples = []
    for sample, treatment, assay in design.itertuples(index=False):
        gain, edge = rng.normal(12, 0.5, plates), edge_effect * rng.uniform(0.5, 1.5, plates)
        logs = matrix[sample].to_numpy() + level + gain[plate] + edge[plate] * at_edge - 0.5 * (treatment == "treated")
        samples.append(wells.assign(sample=sample, treatment=treatment, assay=assay, value=np.round(2**logs, 1)))
    return pd.concat(samples, ignore_index=True).query("role != 'empty'")


def simulate_genes(
    genes: int, rng: np.random.Generator, *, per_gene: int = 3, pooled: bool = False, active: float = 0.05
) -> tuple[pd.DataFrame, pd.Series]:
    """Return a long table of cell counts in two replicates of 384-well plates, and each gene's true effect.

    A share `active` of the genes lower the count, and twice that share of the 6-mer seeds do, by effects of the same
    sizes. A gene's siRNAs vary in efficacy, and each has a skewed effect of its own. A pool has its members' mean.
    """

    def draw(count: int, share: float) -> np.ndarray:
        return rng.gamma(4, 0.3, count) * (rng.random(count) < share)

    effects, bases = draw(genes, active), rng.integers(0, 4, (genes, per_gene, 19))
    by_seed = draw(4**6, 2 * active)[bases[..., 12:18] @ 4 ** np.arange(6)]  # what pairs with guide bases 2 to 7
    loss = effects[:, None] * rng.beta(4, 1.5, by_seed.shape) + by_seed + rng.gamma(1, 0.15, by_seed.shape)
    sequences = np.array(list("ACGU"))[bases].view("U19")[..., 0]
    names = np.array([f"gene{i + 1}" for i in range(genes)], object)
    library = pd.DataFrame(
        {"gene": names, "sequence": list(map("+".join, sequences)), "loss": loss.mean(1)}
        if pooled
        else {"gene": names.repeat(per_gene), "sequence": sequences.ravel(), "loss": loss.ravel()}
    )
    library = library.assign(reagent=[f"siRNA{i + 1}" for i in library.index]).iloc[rng.permutation(len(library))]
    plate, place = np.divmod(np.arange(len(library)), 384)
    wells = library.assign(plate=plate + 1, well=[f"{ROW_LETTERS[i // 24]}{i % 24 + 1:02}" for i in place])
    copies = []
    for replicate in 1, 2:
        logs = rng.normal(9, 0.3, plate.max() + 1)[plate] - wells["loss"] + rng.normal(0, 0.15, len(wells))
        copies.append(wells.drop(columns="loss").assign(replicate=replicate, value=rng.poisson(2**logs)))
    return pd.concat(copies, ignore_index=True), pd.Series(effects, names)
