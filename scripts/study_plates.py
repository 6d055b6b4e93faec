"""The accuracy figures of docs/shrinkht.md.

    python scripts/study_plates.py SCREEN_FOLDER [--seeds 20] [--first-seed 1000] [--parts PART...]

SCREEN_FOLDER holds the cisplatin screen of the ShrinkBayes package as HTRNAi.csv, and its design.csv. The part `roc`
needs Rscript and limma. The part `counts` runs only if named. It takes a folder of cellHTS2 screens of cell counts,
with the vendor's sheets in `libraries`, and --essentials: DepMap's list of common essential genes.
"""

import argparse
import subprocess
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import mannwhitneyu

import torchdemeter as td
from torchdemeter.assays.arrayed.simulation import simulate_genes, simulate_matrix, simulate_wells
from torchdemeter.stats.rsa import rsa

N = 960
PUBLISHED = {
    "effect_prior": (-0.4220818, 15.22325**-0.5),
    "noise_prior": (14.80563, 0.9963235),
    "nuisance_sd": 88.85478**-0.5,
}
ROC = {
    "Gamma(0.5, 0.75)": lambda rng: rng.gamma(0.5, 0.75, N),
    "half-normal(0.47)": lambda rng: np.abs(rng.normal(0, 0.47, N)),
    "Gamma(0.25, 0.75)": lambda rng: rng.gamma(0.25, 0.75, N),
    "half-normal(0.25)": lambda rng: np.abs(rng.normal(0, 0.25, N)),
}
CALLS = {
    **{f"20% {name}, the rest 0": lambda rng, f=f: f(rng) * (rng.random(N) < 0.2) for name, f in ROC.items()},
    "20% Gamma(0.5, 0.75) above -0.4": lambda rng: rng.gamma(0.5, 0.75, N) * (rng.random(N) < 0.2) - 0.4,
    "Gamma(1, 0.5) - 1": lambda rng: rng.gamma(1, 0.5, N) - 1,
    "N(-0.42, 0.27)": lambda rng: rng.normal(-0.42, 0.27, N),
    "2% at 1, the rest 0": lambda rng: 1.0 * (rng.random(N) < 0.02),
    "all 0": lambda rng: np.zeros(N),
    "all -0.4": lambda rng: np.full(N, -0.4),
    "minus half-normal(0.3)": lambda rng: -np.abs(rng.normal(0, 0.3, N)),
    "10% at 0, the rest -0.8": lambda rng: np.where(rng.random(N) < 0.1, 0, -0.8),
}
WELLS = {  # replicates, the baseline, and the share of wells that fail
    "against the positive control": (3, "positive", 0),
    "against the negative control": (3, "negative", 0),
    "no control wells": (3, None, 0),
    "two replicates": (2, "negative", 0),
    "one replicate": (1, "negative", 0),
    "1% of wells fail": (3, "negative", 0.01),
}
LIMMA = """
for (path in commandArgs(TRUE)) {
    fit <- limma::eBayes(limma::lmFit(as.matrix(read.csv(path, row.names = 1)), cbind(1, rep(1:0, 3))))
    writeLines(format(fit$t[, 2], digits = 12), paste0(path, ".t"))
}
"""


def in_order(result, reagents):
    return result.hits.set_index("reagent").loc[reagents]


def screen(folder, seeds):
    with_published_noise = {"preset": "paper", **PUBLISHED, "effect_prior": None}
    runs = {
        "published Gaussian priors": {"preset": "paper", **PUBLISHED},
        "learned Gaussian priors": {"preset": "paper", "prior": "gaussian"},
        "preset": {"preset": "paper"},
        "preset, published noise and assay priors": with_published_noise,
        "preset, against the mean": {"preset": "paper", "baseline": "mean"},
        "preset, published noise and assay priors, against the mean": {**with_published_noise, "baseline": "mean"},
        "default": {},
    }
    for name, options in runs.items():
        result = td.plates(folder / "HTRNAi.csv", folder / "design.csv", **options)
        hits = result.hits.assign(rank=result.hits.index + 1).set_index("reagent")
        print(f"\n{name}\n{result}\nmean equivalent replicates: {hits.equivalent_replicates.mean():.2f}")
        print(hits.loc[["siRNA608", "siRNA749", "siRNA176"], ["rank", "effect", "bfdr"]])


def recovery(folder, seeds):
    found = []
    for rng in map(np.random.default_rng, seeds):
        data = simulate_matrix(rng.gamma(1, 0.5, 1000) - 1, rng, noise_sd=rng.gamma(12, 1, 1000) ** -0.5, assay_sd=0.2)
        for preset in "paper", "default":
            priors = td.plates(*data, preset=preset).record["priors"]
            found.append((preset, priors["nuisance_sd"]["assay"], priors["noise"]["shape"] / priors["noise"]["rate"]))
    print(pd.DataFrame(found, columns=["preset", "assay SD (0.2)", "mean precision (12)"]).groupby("preset").mean())


def roc(folder, seeds):
    values = pd.read_csv(folder / "HTRNAi.csv", index_col=0).to_numpy()
    noise_sd = np.sqrt((values[:, ::2].var(1, ddof=1) + values[:, 1::2].var(1, ddof=1)) / 2)

    def rate(score, active):
        return (score[active] > np.quantile(score[~active], 0.95)).mean()

    for case, (name, draw) in enumerate(ROC.items()):
        rates, truths = [], []
        with tempfile.TemporaryDirectory() as scratch:
            paths = [f"{scratch}/{seed}.csv" for seed in seeds]
            for seed, path in zip(seeds, paths, strict=True):
                rng = np.random.default_rng([seed, case])
                truths.append(active := rng.permutation(N) < N // 5)
                matrix, design = simulate_matrix(draw(rng) * active, rng, noise_sd=noise_sd, assay_sd=0)
                matrix.to_csv(path)
                results = {p: td.plates(matrix, design.drop(columns="assay"), preset=p) for p in ("default", "paper")}
                rates.append({p: rate(-in_order(found, matrix.index).lfdr, active) for p, found in results.items()})
            subprocess.run(["Rscript", "-", *paths], input=LIMMA, text=True, check=True)
            for found, path, active in zip(rates, paths, truths, strict=True):
                t = np.loadtxt(f"{path}.t")
                found.update(one_sided=rate(t, active), two_sided=rate(np.abs(t), active))
        table = pd.DataFrame(rates)
        gaps = {p: table[p] - table.one_sided for p in ("default", "paper")}
        print(
            name,
            table.mean().round(3).to_dict(),
            *(f"{p} / two-sided {table[p].mean() / table.two_sided.mean():.2f}" for p in gaps),
        )
        print("    less one-sided limma:", *(f"{p} {gap.mean():+.4f} (SE {gap.sem():.4f})" for p, gap in gaps.items()))


def tally(result, effects):
    """The calls at a BFDR of 0.1, the false ones, and the share of intervals that hold the truth."""
    hits = in_order(result, [f"siRNA{i + 1}" for i in range(N)])
    called = hits.bfdr <= 0.1
    return called.sum(), (called & (effects <= 0)).sum(), ((hits.lower <= effects) & (effects <= hits.upper)).mean()


def described(tallies):
    called, false, covered = np.mean(tallies, axis=0)
    return f"{called:.1f} calls, {false / max(called, 1e-9):.0%} false, {covered:.0%} covered"


def calls(folder, seeds):
    for case, (name, draw) in enumerate(CALLS.items()):
        found = {"spike": [], "log-concave": [], "gaussian": []}
        for seed in seeds:
            rng = np.random.default_rng([seed, case])
            effects = draw(rng)
            data = simulate_matrix(effects, rng)
            for prior, tallies in found.items():
                tallies.append(tally(td.plates(*data, prior=prior), effects))
        print(f"{name}:", "; ".join(f"{prior} {described(tallies)}" for prior, tallies in found.items()), flush=True)


def wells(folder, seeds):
    for case, (name, (replicates, baseline, failed)) in enumerate(WELLS.items()):
        found = {0.2: [], 0: []}
        for seed, (active, tallies) in product(seeds, found.items()):
            rng = np.random.default_rng([seed, case])
            effects = rng.gamma(0.5, 0.75, N) * (rng.random(N) < active)
            table = simulate_wells(effects, rng, replicates=replicates, positive_effect=0.5)
            table["value"] *= np.where(rng.random(len(table)) < failed, 0.1, 1)
            result = td.plates(table if baseline else table[table.role == "sample"], baseline=baseline)
            tallies.append(tally(result, effects - 0.5 * (baseline == "positive")))
        print(f"{name}:", "; ".join(f"{p:.0%} active {described(found[p])}" for p in found), flush=True)


def true_hits(score, active, false_share):
    """The most true hits in a top list that has no more than this share of false ones."""
    found = active[score.sort_values(ascending=False, kind="stable").index].cumsum().to_numpy()
    return found[1 - found / np.arange(1, len(found) + 1) <= false_share].max(initial=0)


def genes(folder, seeds):
    """Screens of single siRNAs and of pools. Other scores are cut at the false share of our calls."""
    pools = {"per_gene": 4, "pooled": True}
    for count, name, options in (18_000, "3 siRNAs", {}), (2500, "3 siRNAs", {}), (18_000, "a pool of four", pools):
        rows = []
        for seed in seeds:
            table, truth = simulate_genes(count, np.random.default_rng(seed), **options)
            result, active = td.plates(table), truth > 0
            found, hits = result.genes.set_index("gene"), result.hits
            called = active[found.index[found.call != ""]]
            scores = {"genes.csv": -found.lfdr, "RSA": -rsa(-hits.raw_effect, hits.gene)}
            scores["plain mean"] = hits.groupby("gene").raw_effect.mean()
            rows.append({"active": active.sum(), "calls": len(called), "false share": 1 - called.mean()})
            for label, share in ("the same", rows[-1]["false share"]), ("10%", 0.1):
                rows[-1] |= {
                    f"{key} at {label}": true_hits(score, active, share + 1e-9) for key, score in scores.items()
                }
        print(f"{count:,} genes with {name}:\n{pd.DataFrame(rows).mean().round(3).to_string()}", flush=True)


def counts(folder, seeds):
    essentials = pd.read_csv(arguments.essentials).iloc[:, 0].str.split().str[0]
    library = sorted((folder / "libraries").iterdir())
    for screen in sorted(path.parent for path in folder.glob("*/Platelist.txt")):
        result = td.plates(screen, library=library)
        found, hits = result.genes.set_index("gene"), result.hits
        essential = found.index.isin(essentials)
        scores = {"effect": found.effect, "plain mean": hits.groupby("gene").raw_effect.mean()[found.index]}
        pairs = essential.sum() * (~essential).sum()
        aucs = [f"{key} {mannwhitneyu(x[essential], x[~essential])[0] / pairs:.3f}" for key, x in scores.items()]
        wells = hits[["plate", "well", "reagent", "gene"]]
        shuffled = [wells.assign(gene=np.random.default_rng(seed).permutation(wells.gene)) for seed in seeds]
        nulls = [int((td.plates(screen, map=table, library=library).genes.call != "").sum()) for table in shuffled]
        print(screen.name, *result.summary()[:2], "AUC:", *aucs, "Calls with genes shuffled:", nulls)
        print(f"    essential: {essential[found.call != ''].mean():.0%} of calls, {essential.mean():.0%} of all")
        print("    top:", *hits.gene[:3], dict((result.controls.call != "").groupby(result.controls.reagent).sum()))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (screen, recovery, roc, calls, wells, genes, counts)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts)[:-1])
    parser.add_argument("--essentials", type=Path)
    arguments = parser.parse_args()
    for part in arguments.parts:
        parts[part](arguments.folder, range(arguments.first_seed, arguments.first_seed + arguments.seeds))
