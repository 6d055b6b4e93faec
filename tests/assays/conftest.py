import pandas as pd
import pytest


@pytest.fixture
def matrix(tiny):
    return pd.read_csv(tiny / "lfc_1.csv", index_col=0)


@pytest.fixture
def targets(tiny):
    return pd.read_csv(tiny / "targets.csv", dtype=str)


@pytest.fixture
def batches(matrix):
    """Two batches that share some hairpins and some lines."""
    return {"first": matrix.iloc[:1200, :5], "second": matrix.iloc[800:, 3:] * 2}


@pytest.fixture
def frames():
    """Turns screens back into one labelled matrix per batch."""

    def frames_of(screens):
        return {
            batch.name: pd.DataFrame(
                batch.values[:].T, screens.library.hairpins[batch.hairpins], screens.lines[batch.lines]
            )
            for batch in screens.batches
        }

    return frames_of
