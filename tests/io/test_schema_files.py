from scripts.write_schemas import FOLDER, schema_files


def test_data_schemas_are_those_of_the_code():
    stored = {path.name: path.read_text() for path in FOLDER.glob("*.json")}
    assert "torchdemeter-results.json" in stored
    assert stored == schema_files(), "run python -m scripts.write_schemas"
