"""A small library, and FASTQ files of it."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd

_RNG = np.random.default_rng(7)
HAIRPINS = ["".join(_RNG.choice(list("ACGT"), 21)) for _ in range(120)]
GENES = [f"G{i // 4}" for i in range(120)]


def write_screen(sheet, reads_by_file):
    """Write `samples.csv`, `library.csv` and the reads into the working folder."""
    Path("samples.csv").write_text(sheet)
    pd.DataFrame({"sequence": HAIRPINS, "gene": GENES}).to_csv("library.csv", index=False)
    for name, counts in reads_by_file.items():
        reads = (f"@r\nACACCGG{one}CTCGAG\n+\n{'F' * 34}\n" for one in np.repeat(HAIRPINS, counts))
        Path(name).write_bytes(gzip.compress("".join(reads).encode(), 1))
