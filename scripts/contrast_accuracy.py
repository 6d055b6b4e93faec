"""The accuracy figures of docs/screenbeam.md.

python -m scripts.contrast_accuracy null --seeds 11
python -m scripts.contrast_accuracy power SCREEN... [--mageck "COMMAND"]
python -m scripts.contrast_accuracy real DATA

A SCREEN is a folder as `torchdemeter simulate single` writes it, or one with its truth in `truth.npz`. DATA holds
`screenbeam/` and `evers2016/`.
"""

import argparse
import shlex
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import torchdemeter as td
from scripts.count_simulation import draw_counts
from torchdemeter.stats.rsa import rsa

SAMPLES = {"case": "case_1,case_2,case_3", "control": "control_1,control_2,control_3"}
CONSISTENCIES = (0.6, 0.82, 0.95)  # one in each of the paper's classes of quality
HIT, FDR = -0.5, 0.1


def count_table(fold_changes: pd.Series, targets: pd.DataFrame, consistency: float, seed: int) -> pd.DataFrame:
    genes = targets.drop_duplicates("Barcode Sequence").set_index("Barcode Sequence")["Gene ID"]
    counts = draw_counts(fold_changes.dropna(), consistency=consistency, seed=seed)
    counts.insert(0, "gene", genes.reindex(counts.index).fillna("NO_CURRENT"))
    return counts.rename_axis("reagent").reset_index()


def null(seeds: list[int]) -> pd.DataFrame:
    rows = []
    for seed in seeds:
        made, rng = td.simulate("single", seed=seed, gene_effects=False), np.random.default_rng(seed)
        by_seeds = made.fold_changes["lfc_1"].iloc[:, 0].dropna()
        gene = made.targets.drop_duplicates("Barcode Sequence").set_index("Barcode Sequence")["Gene ID"]
        depth = pd.Series(-rng.gamma(4, 0.5, gene.nunique()), gene.unique()).sample(frac=0.05, random_state=seed)
        hits = gene.map(depth).reindex(by_seeds.index).fillna(0) * rng.beta(2, 1, len(by_seeds)) * 1.5
        for name, background in (("none", by_seeds * 0), ("seeds", by_seeds)):
            for consistency in CONSISTENCIES:
                empty, full = (
                    td.contrast(count_table(background + added, made.targets, consistency, seed), **SAMPLES).genes
                    for added in (0, hits)
                )
                p, called = empty.p_value.dropna(), full.gene[full.fdr <= FDR]
                effect, sd = (
                    full.set_index("gene")[name].reindex(depth.index).dropna()
                    for name in ("unshrunk_effect", "unshrunk_se")
                )
                rows.append({
                    "off_target": name, "consistency": consistency, "ks_distance": stats.kstest(p, "uniform").statistic,
                    "p<0.05": (p < 0.05).mean(), "p<0.001": (p < 0.001).mean(), "null_calls": (empty.fdr <= FDR).sum(),
                    "calls": len(called), "false": (~called.isin(depth.index)).mean(),
                    "covered": ((effect - depth[effect.index]).abs() < 1.96 * sd).mean(),
                })  # fmt: skip
    return pd.DataFrame(rows).groupby(["off_target", "consistency"]).mean()


def found(score: pd.Series, hit: pd.Series) -> float:
    """The share of hits in the longest list, from the lowest score up, of which at most a tenth are not hits."""
    true = hit.reindex(score.dropna().sort_values().index).dropna().astype(int).cumsum().to_numpy()
    return true[true >= (1 - FDR) * np.arange(1, len(true) + 1)].max(initial=0) / hit.sum()


def mageck_ranks(table: pd.DataFrame, command: str) -> pd.Series:
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(f"{folder}/counts.tsv", sep="\t", index=False)
        options = ["test", "-k", "counts.tsv", "-t", SAMPLES["case"], "-c", SAMPLES["control"], "-n", "out"]
        subprocess.run([*shlex.split(command), *options], cwd=folder, check=True, capture_output=True)
        return pd.read_table(f"{folder}/out.gene_summary.txt", dtype={"id": str}).set_index("id")["neg|rank"]


def true_effects(screen: Path) -> pd.Series:
    if not (screen / "truth.npz").exists():
        return pd.read_csv(screen / "true_gene_effect.csv", index_col=0).squeeze().rename(index=str)
    with np.load(screen / "truth.npz") as truth:
        return pd.Series(truth["gene_effect"][:, 0], truth["genes"])


def power(screens: list[Path], mageck: str | None) -> pd.DataFrame:
    rows = []
    for seed, screen in enumerate(screens):
        fold_changes = pd.read_csv(screen / "lfc_1.csv", index_col=0).iloc[:, 0]
        targets = pd.read_csv(screen / "targets.csv", dtype=str)
        hit = true_effects(screen) < HIT
        for consistency in CONSISTENCIES:
            table = count_table(fold_changes, targets, consistency, seed)
            results = [td.contrast(table, **SAMPLES, **o) for o in ({}, {"sequences": "none"}, {"preset": "paper"})]
            default, seedless, paper = (result.genes.set_index("gene") for result in results)
            scores = {"default": default.z, "no_seeds": seedless.z, "preset_z": paper.z, "preset_effect": paper.effect}
            scores["rsa"] = rsa(results[1].reagents.fold_change, results[1].reagents.gene)
            if mageck:
                scores["mageck"] = mageck_ranks(table, mageck)
            rows.append({"consistency": consistency} | {name: found(score, hit) for name, score in scores.items()})
    shares = pd.DataFrame(rows).set_index("consistency")
    best = shares.drop(columns=["default", "no_seeds"]).max(axis=1)
    means = shares.groupby("consistency").mean()
    gain = means.default / means.drop(columns=["default", "no_seeds"]).max(axis=1)
    return means.assign(gain=gain, least_gain=(shares.default / best).groupby("consistency").min())


def real(data: Path) -> pd.Series:
    figures = {}
    for name, run in (("NGS", "NGS_run1"), ("NGS", "NGS_run2"), ("microarray", "microarray")):
        original = pd.read_csv(data / f"screenbeam/original_{run}.csv", index_col=0).iloc[:, 2:4]
        samples = {"case": "T16_A,T16_B,T16_C", "control": "T0_A,T0_B,T0_C"}
        genes = td.contrast(data / f"screenbeam/{name}.example.tsv", **samples, preset="paper").genes.set_index("gene")
        for column, theirs in zip(("effect", "z"), original, strict=True):
            figures[f"{run}: rms of {column}"] = ((genes[column] - original[theirs]) ** 2).mean() ** 0.5
    for line in ("RT112", "UMUC3"):
        table = pd.read_csv(data / f"evers2016/{line}.csv")
        essential = table.groupby("gene")["class"].first() == "decreasing"
        for preset in (None, "paper"):
            z = td.contrast(table, case="A1,A2,A3", control="B1,B2,B3", preset=preset).genes.set_index("gene").z
            auc = (z[~essential].to_numpy()[:, None] > z[essential].to_numpy()).mean()
            figures[f"{line}: AUC of z, {preset or 'default'}"] = auc
    return pd.Series(figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    studies = parser.add_subparsers(dest="study", required=True)
    studies.add_parser("null").add_argument("--seeds", type=int, nargs="+", default=[11])
    by_power = studies.add_parser("power")
    by_power.add_argument("screens", type=Path, nargs="+")
    by_power.add_argument("--mageck", help="the command that runs MAGeCK")
    studies.add_parser("real").add_argument("data", type=Path)
    options = vars(parser.parse_args())
    print({"null": null, "power": power, "real": real}[options.pop("study")](**options).round(4).to_string())


if __name__ == "__main__":
    main()
