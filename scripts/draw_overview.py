"""Draw the README's figure from a simulated screen, with matplotlib: `python -m scripts.draw_overview`."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import torchdemeter as td
from torchdemeter.reporting.charts import BLUE, RED


def main() -> None:
    made = td.simulate("demo")
    [changes], truth = made.fold_changes.values(), made.gene_effect
    run = td.fit([changes], targets=made.targets, positive=made.positive, negative=made.negative)
    pairs = run.targets
    averages = (changes - changes.median()).loc[pairs["hairpin"]].groupby(pairs["gene"].to_numpy()).mean().T
    estimates = {"Average of a gene's hairpins": averages, "torchdemeter fit": run.gene_effect}

    figure = Figure(figsize=(8, 3.2), layout="constrained")
    true = on_control_scale(truth, made.positive, made.negative)
    for axes, (title, effects), colour in zip(
        figure.subplots(1, 2, sharey=True), estimates.items(), ("#59636e", BLUE), strict=True
    ):
        scaled = on_control_scale(effects, made.positive, made.negative)
        both = pd.DataFrame({"true": true.stack(), "estimate": scaled.stack()}).dropna()
        axes.scatter(both["true"], both["estimate"], s=3, color=colour, alpha=0.4, linewidths=0)
        axes.axline((0, 0), slope=1, color=RED, linewidth=0.8)
        axes.text(0.04, 0.9, f"r = {np.corrcoef(both.T)[0, 1]:.2f}", transform=axes.transAxes)
        axes.set(title=title, xlabel="True gene effect (simulated)")
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("Estimated gene effect")
    figure.savefig(Path(__file__).parents[1] / "docs" / "overview.png", dpi=110, metadata={"Software": None})


def on_control_scale(effects: pd.DataFrame, positive: list[str], negative: list[str]) -> pd.DataFrame:
    """`effects` is cell lines by genes."""
    low, zero = (effects.mean().reindex(genes).median() for genes in (positive, negative))
    return (effects - zero) / (zero - low)


if __name__ == "__main__":
    main()
