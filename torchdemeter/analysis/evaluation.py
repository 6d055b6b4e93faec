"""The tables of `evaluate`: every measure, for the scores and for each baseline."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from torchdemeter.analysis import score_measures
from torchdemeter.analysis.columns import GENE_COLUMNS
from torchdemeter.analysis.control_genes import ControlGenes
from torchdemeter.analysis.matrices import Matrix
from torchdemeter.errors import InputError
from torchdemeter.io.records import some
from torchdemeter.io.schemas import Column, TableFormat

LEAST_GENES = 5  # for a correlation across genes

_METHOD = Column("method", "text", "scores, gene_average or rsa.")
_SEPARATION = (
    Column("n_positive", "integer", "Positive controls with a score.", required=False),
    Column("n_negative", "integer", "Negative controls with a score.", required=False),
    Column("ssmd", "float", "Strictly standardised mean difference. More negative is better.", required=False),
    Column("nnmd", "float", "Difference of medians over the negatives' MAD. More negative is better.", required=False),
    Column("auc", "float", "The chance that a positive control lies below a negative one.", required=False),
)
MEASURES = TableFormat(
    "evaluate-measures",
    "A row for each method, with the columns that the inputs allow. Separation is that of averages over lines.",
    (
        _METHOD,
        *_SEPARATION,
        *(
            Column(name, "float", meaning, required=False)
            for name, meaning in {
                "line_ssmd": "The median of the lines' SSMD.",
                "line_nnmd": "The median of the lines' NNMD.",
                "line_auc": "The median of the lines' AUC.",
                "agreement": "Correlation with the other scores, of the genes' averages over lines.",
                "line_agreement": "The median of the lines' agreement.",
                "gene_agreement": "The median of the genes' agreement.",
                "essential_correlation": "Mean correlation between positive controls across lines. 0 is unbiased.",
                "quality_correlation": "Mean correlation of a positive control with screen quality. 0 is unbiased.",
                "batch_variance": "Mean share of a gene's variance that batches explain. 0 is unbiased.",
            }.items()
        ),
    ),
)
LINES = TableFormat(
    "evaluate-lines",
    "A row for each method and cell line.",
    (
        _METHOD,
        Column("cell_line", "text", "The line, as the scores name it."),
        *_SEPARATION,
        Column("agreement", "float", "Correlation with the other scores, across genes.", required=False),
    ),
)
AGREEMENT = TableFormat(
    "evaluate-agreement",
    "A row for each method and each gene that the other scores have too.",
    (
        _METHOD,
        *GENE_COLUMNS,
        Column("average_effect", "float", "Over lines, weighted by precision."),
        Column("other_average_effect", "float", "The same in the other scores, over all their lines."),
        Column("agreement", "float", "Correlation with the other scores across lines, weighted by precision."),
    ),
)


@dataclass(frozen=True, eq=False)
class Rival:
    """Other scores, laid out as those under test."""

    genes: np.ndarray  # places among the scores
    values: np.ndarray  # [those genes, lines]; NaN for a line that it lacks
    means: np.ndarray  # [those genes]: over all its own lines


def rival_of(scores: Matrix, other: Matrix, lines: np.ndarray, their_lines: np.ndarray) -> Rival:
    genes, theirs = _shared_genes(scores, other)
    values = np.full((len(genes), len(scores.lines)), np.nan, np.float32)
    values[:, lines] = other.values[np.ix_(theirs, their_lines)]
    return Rival(genes, values, other.means()[theirs])


def laid_out(baseline: Matrix, scores: Matrix) -> Matrix:
    """A baseline of the scores' lines, with the scores' genes and blanks, so that both face the same test."""
    genes, theirs = _shared_genes(scores, baseline)
    values = np.full(scores.values.shape, np.nan, np.float32)
    values[genes] = baseline.values[theirs]
    values[np.isnan(scores.values)] = np.nan
    return replace(scores, values=values, sd=None)


def measure(
    methods: dict[str, Matrix], alone: Matrix, controls: ControlGenes | None, rival: Rival | None, batches: np.ndarray
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame | None]:
    """The tables of `MEASURES`, `LINES` and `AGREEMENT`. `alone` is the scores without what lines lend each other."""
    judge = methods.get("gene_average", alone)  # the paper's measure of screen quality
    rows, by_line, by_gene = [], [], []
    for name, scores in methods.items():
        row: dict[str, object] = {"method": name}
        lines, means = pd.DataFrame({"method": name, "cell_line": scores.lines}), scores.means()
        if controls:
            lines = lines.join(score_measures.separation_by_line(alone if name == "scores" else scores, controls))
            row |= score_measures.separation(means[controls.positive], means[controls.negative])
            row |= {f"line_{column}": _median(lines[column]) for column in ("ssmd", "nnmd", "auc")}
            row["essential_correlation"] = score_measures.essential_correlation(scores, controls.positive)
            row["quality_correlation"] = score_measures.quality_correlation(scores, judge, controls)
        if rival:
            part, means = scores.take(rival.genes), means[rival.genes]
            lines["agreement"] = score_measures.row_correlations(part.values.T, rival.values.T, None, LEAST_GENES)
            genes = part.labels().assign(method=name, average_effect=means, other_average_effect=rival.means)
            genes["agreement"] = score_measures.row_correlations(
                part.values, rival.values, part.precision, score_measures.LEAST_LINES
            )
            row["agreement"] = score_measures.row_correlations(means[None], rival.means[None], None, LEAST_GENES)[0]
            row |= {"line_agreement": _median(lines.agreement), "gene_agreement": _median(genes.agreement)}
            by_gene.append(genes)
        if len(set(batches) - {""}) > 1:
            row["batch_variance"] = score_measures.batch_variance(scores, batches)
        rows.append(row)
        by_line.append(lines)
    measures = _joined(MEASURES, [pd.DataFrame(rows)])
    return measures, _joined(LINES, by_line), _joined(AGREEMENT, by_gene) if by_gene else None


def _shared_genes(scores: Matrix, other: Matrix) -> tuple[np.ndarray, np.ndarray]:
    if ((same := pd.Index(other.ids).get_indexer(scores.ids)) >= 0).all():
        return np.arange(len(same)), same
    genes, theirs = scores.index.pairs(other.ids, other.symbols)
    # Where several genes answer to one, as a family's members do, one of the same id goes first.
    order = np.argsort(scores.ids[genes] != other.ids[theirs], kind="stable")
    genes, first = np.unique(genes[order], return_index=True)
    if len(genes) < min(LEAST_GENES, len(scores.ids)):
        raise InputError(
            f"{other.source} and {scores.source} have {len(genes)} genes in common. The first has "
            f"{some(other.symbols, 3)}, and the second {some(scores.symbols, 3)}. Use the same ids or symbols."
        )
    return genes, theirs[order][first]


def _median(values: pd.Series) -> float:
    return values.dropna().median() if values.count() else np.nan


def _joined(layout: TableFormat, parts: list[pd.DataFrame]) -> pd.DataFrame:
    table = pd.concat(parts, ignore_index=True)
    return table[[column.name for column in layout.columns if column.name in table]]
