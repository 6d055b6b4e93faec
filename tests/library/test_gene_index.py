import numpy as np
import pytest

from torchdemeter.errors import InputError
from torchdemeter.library.gene_index import GeneIndex
from torchdemeter.results.lookup import find_gene

IDS = np.array(["3845", "1&2", "TP53 (7157)", "kras", "9"], object)
SYMBOLS = np.array(["KRAS", "A&B", "TP53 (7157)", "kras", "3845"], object)


@pytest.mark.parametrize(
    ("name", "gene"),
    [("3845", 0), ("KRAS", 0), ("KRAS (3845)", 0), ("kras", 3), ("b", 1), ("A&B (1&2)", 1), ("TP53", 2), ("7157", 2)],
)
def test_lists_and_queries_find_the_same_gene(name, gene):
    assert GeneIndex(IDS, SYMBOLS).find(name) == [gene]
    assert find_gene(name, IDS, SYMBOLS, "run") == gene


def test_a_family_answers_by_member_or_whole():
    assert GeneIndex(IDS, SYMBOLS).members("B") == [(1, 1)]
    assert GeneIndex(IDS, SYMBOLS).members("1&2") == [(1, 0), (1, 1)]


def test_a_query_is_not_answered_by_a_part_of_it():
    with pytest.raises(InputError, match="has no gene"):
        find_gene("NRAS (3845)", IDS, SYMBOLS, "run")
