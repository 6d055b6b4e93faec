"""`contrast` and what reads its results. The large size is 100,000 reagents, 20,000 genes and 6 samples."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from scripts.benchmarks.cases import Case, Size
from scripts.contrast_accuracy import SAMPLES
from scripts.count_simulation import draw_counts
from torchdemeter.io.csv_output import write_csv

PER_GENE = 5


def cases(folder: Path, size: Size) -> Iterator[Case]:
    genes = 20_000 if size == "large" else 500
    _write_inputs(folder, genes)
    jobs = {
        "paper preset": SAMPLES | {"preset": "paper"},
        "no seeds": SAMPLES | {"sequences": "none"},
        "seeds and controls": SAMPLES | {"negative": "negative.csv"},
        "three contrasts from a sheet": {"samples": "samples.csv"},
        "seeds": SAMPLES,
    }
    reagents = f"{genes * PER_GENE:,} reagents"
    for name, options in jobs.items():
        words = ["contrast counts.csv --out hits --overwrite", *(f"--{key} {value}" for key, value in options.items())]
        yield Case(f"contrast: {reagents}, {name}", " ".join(words), f"td.contrast('counts.csv', **{options!r})")
    yield Case(f"load_contrast: {reagents}", python="td.load_contrast('hits')")


def _write_inputs(folder: Path, genes: int) -> None:
    """The first tenth of the genes are depleted, and the last twentieth are the controls."""
    rng, gene = np.random.default_rng(0), np.arange(genes).repeat(PER_GENE)
    bases = rng.integers(0, 4, (len(gene), 21))
    by_seed = rng.normal(0, 0.6, 4**6)[bases[:, 11:17] @ 4 ** np.arange(6)]
    changes = by_seed - 3 * (gene < genes / 10) * rng.beta(2, 1, len(gene))
    labels = pd.DataFrame({"gene": [f"GENE{number}" for number in gene]})
    labels["sequence"] = ["".join(row) for row in np.array(list("ACGT"))[bases]]
    counts = draw_counts(pd.Series(changes))
    write_csv(folder / "counts.csv", labels.join(counts).rename(index="sh{}".format).rename_axis("reagent"))
    write_csv(folder / "negative.csv", labels[["gene"]].drop_duplicates().tail(genes // 20), index=False)
    conditions = ["day0", "vehicle", "vehicle", "drug", "drug", "drug"]
    sheet = pd.DataFrame({"sample": counts.columns, "condition": conditions, "reference": "day0"})
    write_csv(folder / "samples.csv", sheet, index=False)
