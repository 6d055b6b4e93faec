from pathlib import Path

import pytest

TESTS = Path(__file__).parent


@pytest.fixture(scope="session")
def tiny():
    """A small simulated screen, with the original DEMETER2's outputs under `original/`."""
    return TESTS / "fixtures" / "tiny"


@pytest.fixture(scope="session")
def shared():
    """Public screens and larger references, which are not part of the repository."""
    folder = TESTS.parents[1] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("the folder of public screens is absent")
    return folder
