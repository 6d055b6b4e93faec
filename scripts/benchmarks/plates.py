"""`plates` and the loader of its results. The large size is 20,000 reagents in 6 samples."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from scripts.benchmarks.cases import Case, Size
from torchdemeter.assays.arrayed.simulation import simulate_genes, simulate_matrix, simulate_wells
from torchdemeter.io.csv_output import write_csv


def cases(folder: Path, size: Size) -> Iterator[Case]:
    count = 20_000 if size == "large" else 960
    rng = np.random.default_rng(0)
    effects = rng.gamma(0.5, 0.75, count) * (rng.random(count) < 0.2)
    matrix, design = simulate_matrix(effects - 0.4, rng)
    write_csv(folder / "matrix.csv", matrix)
    write_csv(folder / "design.csv", design, index=False)
    _write_wells(folder, simulate_wells(effects, rng, shape=(16, 24)))
    wells = simulate_genes(count // 3, rng)[0]
    write_csv(folder / "counts.csv", wells.drop(columns=["gene", "sequence"]), index=False)
    write_csv(folder / "library.csv", wells[["reagent", "gene", "sequence"]].drop_duplicates(), index=False)
    jobs = {
        "2 samples, with genes and seeds": ("counts.csv", {"library": "library.csv"}),
        "matrix": ("matrix.csv", {"design": "design.csv"}),
        "matrix, paper preset": ("matrix.csv", {"design": "design.csv", "preset": "paper"}),
        "grids and a map": ("grids.csv", {"design": "design.csv", "map": "map.csv"}),
        "a file for each plate": ("Platelist.txt", {"map": "map.csv"}),
        "long table, B-scores": ("long.csv", {"normalise": "bscore"}),
        "long table": ("long.csv", {}),
    }
    for name, (table, options) in jobs.items():
        flags = " ".join(f"--{key} {value}" for key, value in options.items())
        yield Case(
            f"plates: {count:,} reagents, {name}",
            f"plates {table} {flags} --out hits --overwrite",
            f"td.plates({table!r}, **{options!r})",
        )
    yield Case(f"load_plates: {count:,} reagents", python="td.load_plates('hits')")


def _write_wells(folder: Path, wells: pd.DataFrame) -> None:
    write_csv(folder / "long.csv", wells, index=False)
    write_csv(folder / "map.csv", wells[["plate", "well", "reagent", "role"]].drop_duplicates(), index=False)
    wells = wells.assign(row=wells["well"].str[0], column=wells["well"].str[1:].astype(int))
    grids, listed = [], ["Filename\tPlate\tTreatment\tAssay"]
    for (plate, sample, treatment, assay), rows in wells.groupby(["plate", "sample", "treatment", "assay"]):
        grid = rows.pivot(index="row", columns="column", values="value").reindex(columns=range(1, 25))
        grids.append(grid.to_csv(index_label=f"{plate} {sample}"))
        rows[["plate", "well", "value"]].to_csv(folder / f"{plate}-{sample}.txt", sep="\t", header=False, index=False)
        listed.append(f"{plate}-{sample}.txt\t{plate}\t{treatment}\t{assay}")
    (folder / "grids.csv").write_text("\n".join(grids))
    (folder / "Platelist.txt").write_text("\n".join(listed))
