"""`contrast` and what reads its results. The large size is 100,000 reagents, 20,000 genes and 6 or 36 samples."""

from collections.abc import Iterator
from itertools import product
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
    options = {"samples": "course.csv", "design": "~ batch + condition * time", "test": "condition:time"}
    words = "contrast course_counts.csv --out course --overwrite --samples course.csv --test condition:time --design"
    yield Case(
        f"contrast: {reagents}, 36 samples, a formula",
        f"{words} batch+condition*time",
        f"td.contrast('course_counts.csv', **{options!r})",
    )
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
    course = pd.DataFrame(
        product("AB", ("DMSO", "drug"), (7, 14, 21), "123"), columns=["batch", "condition", "time", "rep"]
    )
    exposure = (course.condition == "drug") * course.time / 21
    means = counts[["control_1"]].to_numpy() * 2 ** rng.normal(np.outer(changes, exposure), 0.4)
    course.insert(0, "sample", [f"s{number}" for number in course.index])
    reads = pd.DataFrame(rng.poisson(means), columns=course["sample"])
    write_csv(folder / "course_counts.csv", labels.join(reads).rename(index="sh{}".format).rename_axis("reagent"))
    write_csv(folder / "course.csv", course, index=False)
