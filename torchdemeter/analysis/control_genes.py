"""The genes on which scores are judged."""

from dataclasses import dataclass

import numpy as np

from torchdemeter.analysis.matrices import Matrix
from torchdemeter.analysis.scores import Scores
from torchdemeter.errors import InputError
from torchdemeter.io.records import Record, some
from torchdemeter.io.schemas import TableFormat
from torchdemeter.library.control_lists import (
    MAX_OVERLAP,
    NEGATIVE_CONTROLS,
    POSITIVE_CONTROLS,
    GeneList,
    read_gene_list,
)
from torchdemeter.library.gene_labels import gene_ids

LEAST_HELD_OUT = 10
UNEXPRESSED_BELOW = 0.1  # the DEMETER2 paper's, in RPKM; it suits log2(TPM + 1) too
_PSEUDO_RPKM = 0.001  # which the paper adds before taking log10


@dataclass(frozen=True, eq=False)
class ControlGenes:
    positive: np.ndarray  # [genes]: flags
    negative: np.ndarray  # [genes]: flags, for the average over lines
    negative_by_line: np.ndarray  # [genes, lines]: flags
    held_out: bool | None  # whether the fit saw none of them; unknown for a plain matrix


def control_genes(
    scores: Scores, positive: GeneList | None, negative: GeneList | None, unexpressed: np.ndarray | None, record: Record
) -> ControlGenes | None:
    """The lists' genes, or else the run's own controls. Those that the fit used are left out if enough others remain.

    `unexpressed` [genes, lines] is 1, 0 or NaN for unknown, and takes the place of the negative list.
    """
    own = {role: np.array([gene in getattr(scores, role) for gene in scores.ids]) for role in ("positive", "negative")}
    if unexpressed is not None and negative is not None:
        raise InputError("--negative and --expression both give the negative controls. Give one of them.")
    essential = own["positive"] if positive is None else _listed(positive, POSITIVE_CONTROLS, scores, record)
    if unexpressed is None:
        neutral = own["negative"] if negative is None else _listed(negative, NEGATIVE_CONTROLS, scores, record)
        if (both := essential & neutral).sum() > MAX_OVERLAP * min(essential.sum(), neutral.sum()):
            raise InputError(f"The two control lists both have {some(scores.symbols[both])}. Keep each in one list.")
        record.note("Genes that are in both control lists are not controls.", scores.symbols[both])
        essential, neutral = essential & ~both, neutral & ~both
    else:
        neutral = (unexpressed == 1).any(axis=1) & ~essential
    if not (essential.any() and neutral.any()):
        if positive is None and negative is None and unexpressed is None:
            return None
        raise InputError("Control separation needs both kinds. Give --positive, and --negative or --expression.")
    used = own["positive"] | own["negative"]
    sides = [side & ~used for side in (essential, neutral)]
    sides = [
        unused if unused.sum() >= min(LEAST_HELD_OUT, side.sum()) else side
        for side, unused in zip((essential, neutral), sides, strict=True)
    ]
    dropped = (essential | neutral) & ~(sides[0] | sides[1])
    record.note("Controls that the fit used are left out, so that the rest are a fair test.", scores.symbols[dropped])
    seen = (sides[0] | sides[1]) & used
    record.note("The fit used these controls, so they may flatter it. Give other lists.", scores.symbols[seen])
    essential, neutral = sides
    by_line = np.broadcast_to(neutral[:, None], scores.values.shape)
    if unexpressed is not None:
        by_line = by_line & (unexpressed == 1)
        neutral = neutral & (by_line.sum(axis=1) > (unexpressed == 0).sum(axis=1))
    return ControlGenes(essential, neutral, by_line, None if scores.targets is None else not seen.any())


def usual_limit(expression: Matrix, record: Record) -> float:
    """The level under which a gene is unexpressed, for the scales that can be recognised."""
    least = np.nanmin(expression.values, initial=0)
    if least == 0:
        return UNEXPRESSED_BELOW
    if not np.isclose(least, np.log10(_PSEUDO_RPKM), atol=1e-3):
        raise InputError(
            f"{expression.source} has values down to {least:g}, so its scale is not known. Give --unexpressed-below "
            "the level under which a gene is not expressed, such as -1 for log10(RPKM)."
        )
    record.note("Expression is taken for log10(RPKM + 0.001), and is absent below -1.", [expression.source])
    return float(np.log10(UNEXPRESSED_BELOW))


def unexpressed_genes(scores: Matrix, lines: np.ndarray, expression: Matrix, limit: float) -> np.ndarray:
    """[genes, lines]: 1 where expression is below `limit`, 0 where not, and NaN where it is unknown.

    `expression` has the scores' `lines`. A family is as expressed as its most expressed member.
    """
    genes, theirs = scores.index.pairs(expression.ids, expression.symbols)
    levels = np.full((len(scores.ids), len(lines)), np.nan, np.float32)
    for gene, values in zip(genes, expression.values[theirs], strict=True):
        np.fmax(levels[gene], values, out=levels[gene])
    if not (levels < limit).any():
        raise InputError(
            f"{expression.source} has {len(set(genes)):,} of the scores' genes, and none is below {limit:g}. It has "
            f"{some(expression.symbols, 3)}, and the scores {some(scores.symbols, 3)}. Check the names and "
            "--unexpressed-below."
        )
    flags = np.full(scores.values.shape, np.nan, np.float32)
    flags[:, lines] = np.where(np.isnan(levels), np.nan, levels < limit)
    return flags


def _listed(genes: GeneList, layout: TableFormat, scores: Matrix, record: Record) -> np.ndarray:
    table = read_gene_list(genes, layout)
    record.read(table.source, layout.name.removesuffix("_controls"), table.sha256)
    flags, unmatched = np.zeros(len(scores.ids), bool), []
    for labels in zip(*map(gene_ids, table.columns.values()), strict=True):
        flags[found := scores.index.find(*labels)] = True
        unmatched += [] if found else [label for label in labels if label][-1:]
    if not flags.any():
        raise InputError(
            f"{table.source}: no gene is in {scores.source}. It lists {some(unmatched, 3) or 'nothing'}, and the "
            f"scores have {some(scores.symbols, 3)}. Use their ids or symbols."
        )
    record.note(f"Entries of {table.source} match no gene with scores.", sorted(set(unmatched)))
    return flags
