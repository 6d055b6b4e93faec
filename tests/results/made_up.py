"""Arbitrary results with awkward labels, as the arguments of `write_results`."""

import numpy as np

from torchdemeter.assays.screens.batches import Batch, Screens
from torchdemeter.library.controls import Controls
from torchdemeter.library.reagents import Library
from torchdemeter.results.reader import Results
from torchdemeter.results.scaling import Scale
from torchdemeter.results.store import write_results

LINES = ["22RV1_PROSTATE", "A549_LUNG", 'MÜLLER, "1"', "NA", "NCI/ADR-RES"]
# id: symbol, and the efficacies of its hairpins
GENES = {
    "1&2": ("HBA1&HBA2", [1, 1, 1]),
    "1017": ("CDK2", [0.5, 0.5, 0.5]),
    "3845": ("KRAS", [1, 0.9, 0.8, 0.1]),
    "50": ("TWIN", [1, 1]),
    "51": ("TWIN", [0.1, 0.1, 0.1]),
    "60": ("WEAK", [0.4, 0.4, 0.4]),
    "LUC": ("LUC", [1, 1, 1]),
}
SCALE = Scale(shift=0.25, unit=2.0, from_controls=True)
PRIORS = ("gene_mean", "gene_deviation", "seed_mean", "seed_deviation", "hairpin_offset", "off_target", "screen_offset")


def texts(values):
    return np.array(list(values), dtype=object)


def make_library(genes=GENES, seeds=True):
    """A library, whose last hairpin has no target, and its hairpins' efficacies."""
    owners = [index for index, (_, efficacies) in enumerate(genes.values()) for _ in efficacies]
    efficacy = np.array([value for _, efficacies in genes.values() for value in efficacies] + [0.5])
    hairpins = np.arange(len(efficacy))
    library = Library(
        hairpins=texts(f"hp{index:06}" for index in hairpins),
        genes=texts(genes),
        symbols=texts(symbol for symbol, _ in genes.values()),
        seeds=texts(["AAAAAAA", "ACGTACG", "TTTTTTT"] if seeds else []),
        targets=np.column_stack([hairpins[:-1], owners]),
        windows=np.column_stack([hairpins % 3, hairpins % 2])[:, : 2 if seeds else 0],
        sequence_kind="trc" if seeds else "none",
        sequences=texts([""] * len(hairpins)),
    )
    return library, efficacy


class MadeUp:
    """Two batches: `b` lacks the first line and `a` the first hairpin. The second gene is blank in the first line."""

    def __init__(self, *, lines=LINES, genes=GENES, seeds=True, paper=False, controls=True):
        rng = np.random.default_rng(0)
        library, efficacy = make_library(genes, seeds)
        sizes = {"lines": len(lines), "genes": len(genes), "seeds": len(library.seeds), "hairpins": len(efficacy)}

        def draw(*shape):
            return rng.uniform(0.1, 1, [sizes.get(axis, axis) for axis in shape]).astype(np.float32)

        every_line, every_hairpin = np.arange(len(lines)), np.arange(len(efficacy))
        self.measured = np.random.default_rng(1).normal(size=(len(lines), len(efficacy))).astype(np.float32)
        batches = (
            Batch("b", every_line[1:], every_hairpin, self.measured[1:]),
            Batch("a", every_line, every_hairpin[1:], self.measured[:, 1:]),
        )
        self.screens = Screens(library, texts(lines), batches, "digest", {})
        self.controls = Controls(np.array([2]), np.array([0, 1])) if controls else None
        self.scale = SCALE if controls else Scale()

        names = ["gene_effect", "gene_effect_sd", "dependency_probability", "unshrunk_effect", "unshrunk_se"]
        names += ["seed_effect", "seed_effect_sd"] + ["first_stage_gene_effect", "first_stage_seed_effect"] * paper
        self.matrices = {name: draw("lines", "seeds" if "seed" in name else "genes") for name in names}
        self.matrices["gene_effect"] *= -3
        for values in self.matrices.values():
            values[0, 1:2] = np.nan

        vectors = ["genes/mean_effect", "genes/mean_effect_sd", "seeds/mean_effect", "seeds/mean_effect_sd"]
        vectors += ["hairpins/seed_efficacy", "hairpins/off_target", "hairpins/off_target_sd", "lines/screen_signal"]
        vectors += [] if paper else ["genes/spread", "seeds/spread", "hairpins/noise_factor"]
        self.terms = {path: draw(path.split("/")[0]) for path in vectors}
        self.terms |= {"hairpins/gene_efficacy": efficacy, "lines/signal_floored": every_line == 1}
        by_screen = [f"screens/{name}" for name in ("scale", "offset", "offset_sd", "noise_variance")]
        for path in by_screen + ["first_stage/screen_offset"] * paper:
            self.terms[path] = draw(2, "lines")
            self.terms[path][0, 0] = np.nan
        for path in ["hairpin_offsets/mean", "hairpin_offsets/sd"] + ["first_stage/hairpin_offset"] * paper:
            self.terms[path] = draw(2, "hairpins")
            self.terms[path][1, 0] = np.nan

        self.record = {
            "version": "0.1.0",
            "settings": {"preset": "paper" if paper else None, "threshold": -0.5},
            "inputs": [],
            "notes": [{"what": "hairpins dropped", "count": 1, "items": ["x"]}],
            "training": {"epochs": 2, "converged": True, "losses": [9.0, 8.0]},
        }
        if paper:
            self.terms["first_stage/off_target"] = draw("hairpins")
            self.record["settings"]["precisions"] = dict(zip(PRIORS, (1, 1, 1, 2, 10, 10, 0.001), strict=True))
            self.record["training"]["first_stage_losses"] = [5.0, 4.0]
            self.record["validation"] = {"r2": {"train": 0.9, "test": 0.5}, "ssmd": {"train": 2.0, "test": None}}

    def blocks(self, size=2):
        for start in range(0, len(self.screens.lines), size):
            yield {name: values[start : start + size] for name, values in self.matrices.items()}

    def write(self, folder, blocks=None):
        write_results(
            folder / "results.h5",
            screens=self.screens,
            controls=self.controls,
            terms=self.terms,
            scale=self.scale,
            blocks=self.blocks() if blocks is None else blocks,
            record=self.record,
        )
        return Results(folder)
