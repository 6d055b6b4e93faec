"""Check `count`, `map` and `lfc` against simulated truth. The simulated files stay in FOLDER.

python scripts/check_reads.py count FOLDER [--library FILE] [--size READS] [--samples N]
python scripts/check_reads.py map FOLDER [--size HAIRPINS]
python scripts/check_reads.py swaps FOLDER [--size HAIRPINS]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from xopen import xopen

import torchdemeter as td

BASES = np.frombuffer(b"ACGT", np.uint8)
BEFORE, AFTER = "TTGTGGAAAGGACGAAACACCGG", "CTCGAG"  # pLKO.1's promoter and loop


def draw(rng, length):
    return BASES[rng.integers(0, 4, length, np.uint8)].tobytes().decode()


def write_reads(folder, rng, size, sequences, samples=1):
    """Reads of 60 bases with a stagger of 0 to 8, a tenth with no hairpin of the library. Returns the counts.

    Several samples share the file, and each read then has a barcode of 8 bases after its stagger.
    """
    names = [f"sh{i}" for i in range(len(sequences))]
    pd.DataFrame({"id": names, "sequence": sequences, "gene": "G"}).to_csv(folder / "library.csv", index=False)
    inserts = sequences + [draw(rng, 21) for _ in range(50_000)]
    weights = rng.lognormal(0, 1, len(inserts))
    weights[len(sequences) :] *= weights[: len(sequences)].sum() / weights[len(sequences) :].sum() / 9
    chosen = rng.choice(len(inserts), size, p=weights / weights.sum())
    staggers, tail = [draw(rng, length) for length in range(9)], AFTER + draw(rng, 20)
    barcodes = [draw(rng, 8 * (samples > 1)) for _ in range(samples)]
    owners = rng.integers(samples, size=size)
    qualities = ["".join(rng.choice(list("F:,"), 60, p=[0.9, 0.07, 0.03])) for _ in range(4096)]
    with xopen(folder / "reads.fastq.gz", "wt", threads=0) as file:
        for i, (insert, stagger) in enumerate(zip(chosen.tolist(), rng.integers(0, 9, size).tolist(), strict=True)):
            read = (staggers[stagger] + barcodes[owners[i]] + BEFORE[len(barcodes[0]) :] + inserts[insert] + tail)[:60]
            file.write(f"@M1:7:FLOWCELL:1:{i // 9973}:{i % 9973} 1:N:0:ACGTACGT\n{read}\n+\n{qualities[i % 4096]}\n")
    sheet = pd.DataFrame({"sample": [f"s{i}" for i in range(samples)], "barcode": barcodes, "fastq": "reads.fastq.gz"})
    sheet.to_csv(folder / "samples.csv", index=False)
    counts = np.bincount(chosen * samples + owners, minlength=len(inserts) * samples).reshape(-1, samples)
    return pd.DataFrame(counts[: len(sequences)], names, sheet["sample"])


def check_count(folder, rng, size, options):
    size, library = size or 4_000_000, options.library
    sequences = pd.read_csv(library).sequence.tolist() if library else [draw(rng, 21) for _ in range(90_000)]
    truth = write_reads(folder, rng, size, sequences, options.samples)
    truth.to_csv(folder / "true_counts.csv")
    for mismatches in (0, 1):
        result = td.count(folder / "samples.csv", library=folder / "library.csv", mismatches=mismatches)
        wrong = np.count_nonzero(result.counts[truth.columns] != truth.to_numpy())
        print(
            f"{size:,} reads, {mismatches} mismatches allowed: {wrong} of {truth.size:,} counts differ from the truth"
        )


def write_transcripts(folder, rng, size):
    """2,000 bases of transcripts for each hairpin: five isoforms a gene, and every tenth gene has a paralog."""
    genes, hairpins = [], []
    with (folder / "transcripts.fa").open("w") as file:
        for gene in range(size // 7):
            whole = draw(rng, 3500) if gene % 10 != 1 else genes[-1][:1000] + draw(rng, 2500)
            isoforms = [whole[:cut] + whole[cut + 700 :] for cut in rng.integers(0, 2800, 5)]
            for i, bases in enumerate(isoforms):
                lines = "\n".join(bases[start : start + 80] for start in range(0, len(bases), 80))
                file.write(
                    f">NM_{gene}{i}.1 Homo sapiens some protein (G{gene}), transcript variant {i}, mRNA\n{lines}\n"
                )
            genes.append(" ".join(isoforms))
            hairpins += [whole[start : start + 21] for start in rng.integers(0, 3479, 7)]
    hairpins = list(dict.fromkeys(hairpins))
    hairpins += [draw(rng, 21) for _ in range(size - len(hairpins))]
    pd.DataFrame({"sequence": hairpins}).to_csv(folder / "hairpins.csv", index=False)
    return hairpins, genes


def check_map(folder, rng, size, _):
    size = size or 250_000
    hairpins, genes = write_transcripts(folder, rng, size)
    targets = td.map_hairpins(folder / "hairpins.csv", transcripts=folder / "transcripts.fa")
    found = targets.groupby("Barcode Sequence")["Gene ID"].agg(set)
    sample = rng.choice(hairpins, 100, replace=False)
    truth = [{f"G{i}" for i, text in enumerate(genes) if hairpin[:19] in text} or {""} for hairpin in sample]
    wrong = sum(found[hairpin] != expected for hairpin, expected in zip(sample, truth, strict=True))
    print(f"{size:,} hairpins, {sum(map(len, genes)):,} bases: {wrong} of {len(sample)} differ from a plain search")


def simulate_counts(rng, size, lines, replicates, own):
    """Fold changes have an SD of 0.8 shared by all lines, `own` for each line, and 0.5 for each replicate."""
    plasmid, shared = rng.lognormal(5, 0.8, size), rng.normal(0, 0.8, size)
    counts, rows = {"plasmid": rng.poisson(plasmid)}, [("plasmid", "", "", "")]
    for line in range(lines):
        effect = shared + rng.normal(0, own, size)
        for replicate in range(replicates):
            counts[f"L{line}_{replicate}"] = rng.poisson(plasmid * 2 ** (effect + rng.normal(0, 0.5, size)))
            rows.append((f"L{line}_{replicate}", f"L{line}", replicate, "plasmid"))
    table = pd.DataFrame(counts, pd.Index([f"sh{i}" for i in range(size)], name="reagent"))
    return table, pd.DataFrame(rows, columns=["sample", "cell_line", "replicate", "reference"])


def check_swaps(folder, rng, size, _):
    for replicates, own in ((3, 0.5), (2, 0.5), (3, 0.25), (3, 0.0)):
        found = false = 0
        for _ in range(20):
            table, sheet = simulate_counts(rng, size or 5000, 8, replicates, own)
            false += len(td.lfc(table, samples=sheet).swaps)
            swapped = table.rename(columns={"L0_0": "L1_1", "L1_1": "L0_0"})
            found += {"L0_0", "L1_1"} <= set(td.lfc(swapped, samples=sheet).swaps["sample"])
        print(f"{replicates} replicates, own SD {own}: {found} of 20 swaps found, {false} samples flagged without one")


if __name__ == "__main__":
    checks = {"count": check_count, "map": check_map, "swaps": check_swaps}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", choices=checks)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--library", help="a CSV with a column of real sequences, in place of random ones")
    parser.add_argument("--size", type=int)
    parser.add_argument("--samples", type=int, default=1, help="that share the file of reads")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    checks[arguments.command](arguments.folder, np.random.default_rng(arguments.seed), arguments.size, arguments)
