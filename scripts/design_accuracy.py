"""The figures on designs, pools and real screens in docs/screenbeam.md.

python -m scripts.design_accuracy simulated --seeds 11 12 13 [--data DATA]
python -m scripts.design_accuracy thp1|pools|small_libraries|bottlenecks|zuber DATA

The first two compare with limma's camera, and need `Rscript` with limma. DATA holds the real screens.
"""

import argparse
import subprocess
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

import torchdemeter as td
from scripts.contrast_accuracy import FDR, found
from scripts.count_simulation import draw_experiment

CAMERA = """
library(limma)
counts <- read.csv("counts.csv"); sheet <- read.csv("sheet.csv", stringsAsFactors = TRUE)
design <- model.matrix(as.formula(commandArgs(TRUE)), sheet)
reads <- as.matrix(counts[as.character(sheet$sample)])
whole <- reads[apply(reads > 0, 1, all), ]
sizes <- apply(whole / exp(rowMeans(log(whole))), 2, median)
logs <- voom(reads, design, lib.size = sizes * mean(colSums(reads)))
write.csv(camera(logs, split(seq_len(nrow(reads)), counts$gene), design, ncol(design)), "camera.csv")
"""


def camera(counts: pd.DataFrame, sheet: pd.DataFrame, formula: str) -> pd.Series:
    """Each gene's z for the formula's last coefficient, after voom with median-ratio sizes."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        counts.to_csv(folder / "counts.csv", index=False)
        sheet.to_csv(folder / "sheet.csv", index=False)
        (folder / "camera.R").write_text(CAMERA)
        subprocess.run(["Rscript", "camera.R", formula], cwd=folder, check=True)
        table = pd.read_csv(folder / "camera.csv", index_col=0)
    return special.ndtri(table.PValue / 2) * np.where(table.Direction == "Down", 1, -1)


def real_hairpins(data: Path) -> pd.DataFrame:
    screen = pd.read_csv(data / "trc45k/targets.csv", dtype=str).set_axis(["sequence", "gene"], axis=1)
    values = pd.read_csv(data / "trc45k/lfc_1.csv", index_col=0).iloc[:, 0]
    return screen.assign(value=screen.sequence.map(values)).dropna()


def simulated(seeds: list[int], data: Path | None = None) -> pd.DataFrame:
    """With `data`, the off-target effects are a real screen's fold changes, outside the common essential genes."""
    rows, real = [], None
    if data:
        common = pd.read_csv(data / "controls/crispr_common_essentials.csv").iloc[:, 0].str.split().str[0]
        screen = real_hairpins(data)
        real = screen[~screen.gene.isin(common)].groupby("sequence").value.first()
    for design in ("time course", "2 x 2", "dose series"):
        for seed in seeds:
            made = draw_experiment(design, seed=seed, real=real)
            hit, options = made.truth != 0, {"samples": made.sheet, "design": made.formula, "test": made.term}
            genes, seedless = (
                td.contrast(made.counts, **options, sequences=kind).genes.set_index("gene").reindex(hit.index)
                for kind in ("trc", "none")
            )
            inside = (genes.unshrunk_effect - made.truth).abs() < 1.96 * genes.unshrunk_se
            row = {
                "design": design, "null p<0.05": (genes.p_value[~hit].dropna() < 0.05).mean(),
                "false": (~hit[genes.fdr <= FDR]).mean(), "called": (genes.fdr[hit] <= FDR).mean(),
                "inside": inside[hit].mean(), "found": found(genes.effect, hit), "by z": found(genes.z, hit),
                "no seeds": found(seedless.effect, hit), "false, no seeds": (~hit[seedless.fdr <= FDR]).mean(),
                "camera": found(camera(made.counts, made.sheet.replace({"WT": "A_WT"}), made.formula), hit),
            }  # fmt: skip
            if made.term in made.sheet:
                steps = made.sheet.groupby(made.term)["sample"].agg(list)
                last = td.contrast(made.counts, case=steps.iloc[-1], control=steps.iloc[0]).genes.set_index("gene")
                row["last alone"] = found(last.effect, hit)
            rows.append(row)
    means = pd.DataFrame(rows).groupby("design", sort=False).mean()
    return means.assign(gain=means.found / means.camera).T


def thp1(data: Path) -> pd.Series:
    """Whether metformin's effect changes from day 3 to day 6, and each drug's slope in the largest pool."""
    counts, library = pd.read_table(data / "thp1/metformin.txt"), data / "thp1/annotation.txt"
    names = counts.columns[counts.columns.str.startswith("Day")]
    sheet = pd.DataFrame({"sample": names, "time": names.str[3].astype(int)})
    sheet["condition"] = np.where(names.str.contains("Met"), "metformin", "control")
    options = {"samples": sheet, "library": library, "design": "~ condition * time", "test": "condition:time"}
    genes = td.contrast(data / "thp1/metformin.txt", **options).genes.set_index("gene")
    gene_of = pd.read_table(library, dtype=str).set_index("Barcode").Gene
    counts = counts.assign(gene=counts.Barcode.astype(str).map(gene_of)).dropna()
    theirs = camera(counts, sheet, options["design"])
    return pd.Series(
        {"correlation of z": genes.z.corr(theirs), "genes": genes.z.count(), "calls": (genes.fdr <= FDR).sum()}
    )


def pools(data: Path) -> pd.DataFrame:
    """Each of Evers' screens whole, and with its genes dealt into two pools of one table."""
    rows = {}
    for line in ("RT112", "UMUC3"):
        table = pd.read_csv(data / f"evers2016/{line}.csv").set_index("id")
        essential, reads = table.groupby("gene")["class"].first() == "decreasing", table.loc[:, "B1":]
        first = pd.factorize(table.gene, sort=True)[0] % 2 == 0
        split = [reads.mul(first, axis=0).add_suffix("_1"), reads.mul(~first, axis=0).add_suffix("_2")]
        for name, values in (("whole", reads), ("two pools", pd.concat(split, axis=1))):
            sides = {side: list(values.filter(regex=f"^{start}")) for side, start in (("case", "A"), ("control", "B"))}
            genes = td.contrast(table[["gene", "sequence"]].join(values), **sides).genes.set_index("gene")
            called = (genes.fdr <= FDR).reindex(essential.index)
            rows[line, name] = {"essential": called[essential].sum(), "others": called[~essential].sum()}
    return pd.DataFrame(rows).T


def small_libraries(data: Path, seed: int = 11, draws: int = 6) -> pd.Series:
    """50 to 400 genes cut from a real screen, a tenth essential and the rest not expressed, one against one."""
    rng, folder = np.random.default_rng(seed), data / "trc45k"
    screen = (
        real_hairpins(data)
        .eval("end = 12 + value")
        .assign(start=12.0)
        .rename(index="sh{}".format)
        .rename_axis("reagent")
    )
    lists = (pd.read_csv(folder / f"{name}.csv").Gene_ID for name in ("positive", "negative"))
    essential, inert = (sorted(set(genes) & set(screen.gene)) for genes in lists)
    parts = []
    for size in np.repeat((50, 100, 200, 400), draws):
        genes = [
            *rng.choice(essential, size // 10, replace=False),
            *rng.choice(inert, size - size // 10, replace=False),
        ]
        table = screen[screen.gene.isin(genes)].copy()
        table[["start", "end"]] += rng.normal(0, 1.2, (len(table), 1))  # each hairpin's own abundance
        parts.append(td.contrast(table, case="end", control="start", values="log").genes)
    genes = pd.concat(parts)
    called, hit = genes.fdr <= FDR, genes.gene.isin(essential)
    return pd.Series({"false": (~hit[called]).mean(), "found": called[hit].mean()})


def bottlenecks(data: Path) -> pd.DataFrame:
    """Evers' screens with a share of each final sample's hairpins lost at random, over three draws."""
    rng, rows = np.random.default_rng(11), []
    for line, lost, _ in product(("RT112", "UMUC3"), (0, 0.5, 0.7, 0.9), range(3)):
        table = pd.read_csv(data / f"evers2016/{line}.csv")
        table[["A1", "A2", "A3"]] *= rng.random((len(table), 3)) >= lost
        genes = td.contrast(table, case="A1,A2,A3", control="B1,B2,B3").genes.set_index("gene").sort_index()
        essential, called = table.groupby("gene")["class"].first() == "decreasing", genes.fdr <= FDR
        auc = (genes.z[~essential].to_numpy()[:, None] > genes.z[essential].to_numpy()).mean()
        right = called & essential & (genes.effect < 0)
        rows.append({"line": line, "lost": lost, "auc": auc, "right": right.sum(), "wrong": (called & ~right).sum()})
    return pd.DataFrame(rows).groupby(["line", "lost"]).mean()


def zuber(data: Path) -> pd.DataFrame:
    sides = {"case": "Reads_A_T14,Reads_B_T14", "control": "Reads_A_T0,Reads_B_T0"}
    result = td.contrast(data / "zuber2011.txt", **sides, paired=True)
    print(*result.summary(), *result.verdict.summary(), sep="\n")
    return result.genes.drop(columns=["contrast", "reason"]).head(15)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    studies = parser.add_subparsers(dest="study", required=True)
    simulation = studies.add_parser("simulated")
    simulation.add_argument("--seeds", type=int, nargs="+", default=[11, 12, 13])
    simulation.add_argument("--data", type=Path)
    for name in ("thp1", "pools", "small_libraries", "bottlenecks", "zuber"):
        studies.add_parser(name).add_argument("data", type=Path)
    options = vars(parser.parse_args())
    print(globals()[options.pop("study")](**options).round(3).to_string())


if __name__ == "__main__":
    main()
