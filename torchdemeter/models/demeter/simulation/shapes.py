"""Invented experiments of named sizes, for simulation. Nothing here imports torch."""

from dataclasses import dataclass

import numpy as np

from torchdemeter.library.reagents import Library
from torchdemeter.library.seeds import seed_windows
from torchdemeter.models.demeter.simulation.draws import Truth

Span = tuple[float, float]
ALL: Span = (0, 1)


@dataclass(frozen=True)
class Shape:
    genes: int
    lines: int
    hairpins_per_gene: float
    # Each batch takes a span of the lines and a span of the hairpins, as shares of a random order.
    batches: tuple[tuple[Span, Span], ...] = ((ALL, ALL),)


SHAPES = {
    "tiny": Shape(300, 8, 5.5),
    "demo": Shape(1_000, 12, 6),
    "focused": Shape(600, 16, 12),
    "medium": Shape(4_000, 24, 5.5, (((0, 0.5), (0, 0.6)), ((0.35, 1), ALL))),
    "single": Shape(17_000, 1, 5.5),
    "few": Shape(17_000, 6, 5.5),
    "achilles": Shape(17_000, 501, 5.5, (((0, 0.2), (0, 0.56)), ((0.2, 0.43), (0, 0.56)), ((0.43, 1), ALL))),
    "combined": Shape(
        17_000,
        712,
        13.6,
        (
            ((0, 0.14), (0, 0.23)),
            ((0.14, 0.3), (0, 0.23)),
            ((0.3, 0.7), (0, 0.41)),
            ((0.34, 0.9), (0.36, 0.6)),
            ((0.34, 0.9), (0.57, 0.8)),
            ((0.34, 0.9), (0.77, 1)),
            ((0.89, 1), (0, 0.33)),
        ),
    ),
}

# Shares of the genes; the rest have no effect beyond a little variation between lines.
GENE_KINDS = {"essential": 0.1, "selective": 0.04, "growth": 0.015}
SECOND_TARGET_SHARE = 0.02
UNTARGETED_SHARE = 0.03
TOXIC_SHAPE, TOXIC_SCALE = 0.5, 0.8  # of the gamma distribution of a hairpin's own toxicity, in log2


def invent_truth(shape: Shape, rng: np.random.Generator) -> tuple[Truth, np.ndarray]:
    """Draw every term of an experiment. Also returns each gene's kind: a key of `GENE_KINDS`, or "neutral"."""
    library = _invent_library(shape, rng)
    hairpins = len(library.hairpins)
    kinds = _gene_kinds(shape.genes, rng)
    line_spans, hairpin_spans = zip(*shape.batches, strict=True)
    has_line, has_hairpin = _membership(line_spans, shape.lines, rng), _membership(hairpin_spans, hairpins, rng)

    def by_screen(values: np.ndarray) -> np.ndarray:
        return np.where(has_line, values, np.nan)

    signal = rng.gamma(12, size=shape.lines)
    scale = by_screen(rng.gamma(40, size=has_line.shape))
    truth = Truth(
        library=library,
        lines=_numbered("LINE", shape.lines),
        batches=_numbered("batch", len(shape.batches)),
        gene_effect=_gene_effects(kinds, shape.lines, rng),
        seed_effect=_seed_effects(len(library.seeds), shape.lines, rng),
        gene_efficacy=rng.beta(1.5, 1.1, hairpins),
        seed_efficacy=rng.beta(3, 1.2, hairpins),
        off_target=_off_targets(hairpins, rng),
        noise_factor=8 / rng.gamma(9, size=hairpins),
        screen_signal=signal / signal.mean(),
        screen_scale=scale / np.nanmean(scale),
        screen_offset=by_screen(rng.normal(0, 0.3, has_line.shape)),
        noise_variance=by_screen(rng.uniform(0.25, 0.8, has_line.shape)),
        hairpin_offset=np.where(has_hairpin, rng.normal(0, 0.25, has_hairpin.shape), np.nan),
        positive=_some(kinds == "essential", 0.4, rng),
        negative=_some(kinds == "neutral", 0.1, rng),
    )
    return truth, kinds


def _numbered(prefix: str, count: int) -> np.ndarray:
    """Labels whose alphabetical order is their numerical order."""
    return np.array([f"{prefix}{number:0{len(str(count))}}" for number in range(1, count + 1)], dtype=object)


def _invent_library(shape: Shape, rng: np.random.Generator) -> Library:
    per_gene = 2 + rng.binomial(round((shape.hairpins_per_gene - 2) / 0.7), 0.7, shape.genes)
    owners = np.repeat(np.arange(shape.genes), per_gene)
    count = round(len(owners) * (1 + UNTARGETED_SHARE))
    # Distinct numbers in base 4 are distinct 21-mers, and sort as they do.
    codes = np.sort(rng.choice(4**21, count, replace=False))
    bases = np.frombuffer(b"ACGT", "S1")[codes[:, None] >> np.arange(40, -1, -2) & 3]
    sequences = bases.view("S21").ravel().astype(str).astype(object)

    targeting = rng.permutation(count)[: len(owners)]
    shared = targeting[rng.random(len(owners)) < SECOND_TARGET_SHARE]
    pairs = np.column_stack([np.r_[targeting, shared], np.r_[owners, rng.integers(shape.genes, size=len(shared))]])
    windows = seed_windows(sequences, "trc")
    seeds, indices = np.unique(windows, return_inverse=True)
    return Library(
        hairpins=sequences,
        genes=_numbered("G", shape.genes),
        symbols=_numbered("GENE", shape.genes),
        seeds=seeds.astype(object),
        targets=np.unique(pairs, axis=0),
        windows=indices.reshape(count, 2),
        sequence_kind="trc",
        sequences=sequences,
    )


def _gene_kinds(genes: int, rng: np.random.Generator) -> np.ndarray:
    """At least one gene of each kind, so that the smallest library has controls and something to find."""
    counts = [max(1, round(share * genes)) for share in GENE_KINDS.values()]
    return rng.permutation(np.repeat([*GENE_KINDS, "neutral"], [*counts, genes - sum(counts)])).astype(object)


def _gene_effects(kinds: np.ndarray, lines: int, rng: np.random.Generator) -> np.ndarray:
    """[lines, genes]"""
    genes = len(kinds)
    depth = 0.8 + rng.gamma(4, 0.35, genes)
    mean = np.select([kinds == "essential", kinds == "growth"], [-depth, 0.4 * depth], rng.normal(0, 0.08, genes))
    effects = mean + (0.08 + 0.2 * np.abs(mean)) * rng.standard_normal((lines, genes))
    for gene in np.flatnonzero(kinds == "selective"):
        dependent = rng.choice(lines, max(1, rng.binomial(lines, rng.uniform(0.02, 0.15))), replace=False)
        effects[dependent, gene] -= (0.8 + depth[gene]) * rng.uniform(0.7, 1.2, len(dependent))
    return effects.astype(np.float32)


def _seed_effects(seeds: int, lines: int, rng: np.random.Generator) -> np.ndarray:
    """[lines, seeds]. Most seeds are mildly toxic, and the more toxic ones vary more between lines."""
    toxicity = rng.exponential(0.5, seeds)
    mean = rng.normal(0.4, 0.3, seeds) - toxicity
    return (mean + (0.25 + 0.3 * toxicity) * rng.standard_normal((lines, seeds))).astype(np.float32)


def _off_targets(hairpins: int, rng: np.random.Generator) -> np.ndarray:
    """As in real screens, most are small, and a long tail reaches as deep as essential genes do."""
    toxic = rng.spawn(1)[0].gamma(TOXIC_SHAPE, TOXIC_SCALE, hairpins) - TOXIC_SHAPE * TOXIC_SCALE
    return rng.laplace(0, 0.2, hairpins) - toxic


def _membership(spans: tuple[Span, ...], count: int, rng: np.random.Generator) -> np.ndarray:
    """[batches, count]: flags."""
    place = (rng.permutation(count) + 0.5) / count
    return np.array([(start <= place) & (place < stop) for start, stop in spans])


def _some(eligible: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """Flag a share of the eligible genes, and at least five of them where there are so many."""
    candidates = rng.permutation(np.flatnonzero(eligible))
    return np.isin(np.arange(len(eligible)), candidates[: max(5, round(share * len(candidates)))])
