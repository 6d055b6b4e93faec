"""From reads to packed screens. `download` is left out, since it waits only on the network."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

import torchdemeter as td
from scripts.benchmarks.cases import Case, Size
from scripts.check_reads import draw, simulate_counts, write_reads, write_transcripts


def cases(folder: Path, size: Size) -> Iterator[Case]:
    rng, large = np.random.default_rng(0), size == "large"
    reads, hairpins, lines, mapped = (10_000_000, 90_000, 100, 250_000) if large else (100_000, 2_000, 4, 2_000)
    write_reads(folder, rng, reads, [draw(rng, 21) for _ in range(hairpins)])
    for mismatches, manner in enumerate(("exact", "one mismatch")):
        yield Case(
            f"count: {reads:,} reads, {hairpins:,} hairpins, {manner}",
            f"count --samples samples.csv --library library.csv --mismatches {mismatches} --out n.csv --overwrite",
            f"td.count('samples.csv', library='library.csv', mismatches={mismatches})",
        )
    (folder / "multiplexed").mkdir(exist_ok=True)
    write_reads(folder / "multiplexed", rng, reads, [draw(rng, 21) for _ in range(hairpins)], samples=24)
    yield Case(
        f"count: {reads:,} reads, {hairpins:,} hairpins, 24 barcodes",
        "count --samples multiplexed/samples.csv --library multiplexed/library.csv --out n.csv --overwrite",
        "td.count('multiplexed/samples.csv', library='multiplexed/library.csv')",
    )
    counts, design = simulate_counts(rng, hairpins, lines, 3, 0.5)
    counts.to_csv(folder / "counts.csv")
    design.to_csv(folder / "design.csv", index=False)
    yield Case(
        f"lfc: {hairpins:,} hairpins, {len(design)} samples",
        "lfc counts.csv --samples design.csv --out lfc --overwrite",
        "td.lfc('counts.csv', samples='design.csv')",
    )
    replicates = 3000 if large else 300
    counts, design = simulate_counts(rng, 1000, 1, replicates, 0.5)
    counts.to_csv(folder / "replicates.csv")
    design.to_csv(folder / "one_line.csv", index=False)
    yield Case(
        f"lfc: 1,000 hairpins, {replicates:,} replicates of one screen",
        "lfc replicates.csv --samples one_line.csv --out replicates --overwrite",
        "td.lfc('replicates.csv', samples='one_line.csv')",
    )
    write_transcripts(folder, rng, mapped)
    yield Case(
        f"map: {mapped:,} hairpins, {(folder / 'transcripts.fa').stat().st_size / 1e6:,.0f} MB of transcripts",
        "map hairpins.csv --transcripts transcripts.fa --out mapped.csv --overwrite",
        "td.map_hairpins('hairpins.csv', transcripts='transcripts.fa')",
    )
    shape = "achilles" if large else "tiny"
    td.simulate(shape, out=folder / "screens")
    batches = sorted(f"screens/{path.name}" for path in folder.glob("screens/lfc_*.csv"))
    yield Case(f"read_screens: {shape}", python=f"td.read_screens({batches}, targets='screens/targets.csv')")
    yield Case(
        f"pack: {shape}",
        f"pack {' '.join(batches)} --targets screens/targets.csv --out screens.h5 --overwrite",
        f"td.pack({batches}, targets='screens/targets.csv', out='screens.h5', overwrite=True)",
    )
    yield Case(f"read_screens: {shape}, packed", python="td.read_screens('screens.h5')")
