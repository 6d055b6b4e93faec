from pathlib import Path

import torchdemeter
from torchdemeter.io.schema_files import schema_files


def test_data_schemas_are_those_of_the_code():
    folder = Path(__file__).parents[2] / "data_schemas"
    stored = {path.name: path.read_text() for path in folder.glob("*.json")}
    assert "torchdemeter-results.json" in stored
    assert stored == schema_files(torchdemeter), "run scripts/write_schemas.py"
