"""The quality of the sequenced samples behind a fit or a contrast, in words."""

from typing import Any

import pandas as pd

from torchdemeter.analysis.verdicts.findings import Finding, faults
from torchdemeter.io.names import counted

FEW_MAPPED = 0.5
FAINT_AGREEMENT = 0.2  # a correlation of two samples
FEW_READS = 50  # for each reagent
_TEXTS = ("batch", "sample", "group")
_NUMBERS = (
    "reads", "mapped_share", "reads_per_reagent", "zero_share", "gini", "replicate_correlation",
    "pc1", "pc2", "pc1_share", "pc2_share",
)  # fmt: skip
# check: the problem in a table, in a sentence, and the column whose lowest value is the worst
_PROBLEMS = {
    "swaps": ("swapped?", "may be swapped or mislabelled, being more like another group than their replicates", ""),
    "mapping": ("few reads map", "have under half of their reads matching the library", "mapped_share"),
    "depth": ("few reads", f"have under {FEW_READS} reads per reagent", "reads_per_reagent"),
    "agreement": (
        "unlike its replicates",
        "agree with their replicates under half as well as most",
        "replicate_correlation",
    ),
}


def sample_table(record: dict[str, Any]) -> pd.DataFrame:
    """A row for each sample of `record["sample_quality"]`, with a flag for each check. Those with a problem lead."""
    quality = record.get("sample_quality") or {"samples": {}, "swaps": {}}
    given = pd.DataFrame(quality["samples"]).reindex(columns=[*_TEXTS, *_NUMBERS])
    table = given[list(_TEXTS)].astype(object).fillna("").join(given[list(_NUMBERS)].astype(float))
    swaps = pd.DataFrame(quality["swaps"]).reindex(columns=["batch", "sample", "resembles"]).astype(object).fillna("")
    resembles = {(batch, sample): other for batch, sample, other in swaps.itertuples(index=False)}
    table["resembles"] = [resembles.get(key, "") for key in zip(table["batch"], table["sample"], strict=True)]
    usual = table.groupby("batch")["replicate_correlation"].transform("median")
    table = table.assign(
        swaps=table["resembles"] != "",
        mapping=table["mapped_share"] < FEW_MAPPED,
        depth=table["reads_per_reagent"] < FEW_READS,
        agreement=(table["replicate_correlation"] < usual / 2) & (usual >= FAINT_AGREEMENT),
    )
    flags = table[list(_PROBLEMS)]
    table["problem"] = [", ".join(_PROBLEMS[check][0] for check in flags.columns[row]) for row in flags.to_numpy()]
    return table.loc[flags.sum(axis=1).sort_values(ascending=False, kind="stable").index].reset_index(drop=True)


def judge_samples(record: dict[str, Any], *, agreement: bool = True) -> list[Finding]:
    """Without `agreement`, that of replicates is left to a caller whose model judges it."""
    table, found = sample_table(record), []
    for check, (_, text, measure) in _PROBLEMS.items():
        bad = table[table[check]].sort_values(measure or "sample")
        if agreement or check != "agreement":
            found += faults("caution", check, f"{len(bad):,} of {counted(len(table), 'sample')} {text}.", bad["sample"])
    if found or not table["reads"].count():
        return found
    mapped = table["mapped_share"].min()
    text = (
        f"Each of {counted(len(table), 'sample')} has {table['reads_per_reagent'].min():,.0f} or more reads per reagent"
    )
    return [
        Finding("good", "samples", text + (f", and at least {mapped:.0%} of its reads map." if mapped > 0 else "."))
    ]
