"""Regenerate `data_schemas/` from the formats that the code validates with."""

from pathlib import Path

import torchdemeter
from torchdemeter.io.schema_files import schema_files

if __name__ == "__main__":
    folder = Path(__file__).resolve().parents[1] / "data_schemas"
    files = schema_files(torchdemeter)
    folder.mkdir(exist_ok=True)
    for old in folder.glob("*.json"):
        old.unlink()
    for name, text in files.items():
        (folder / name).write_text(text)
    print(f"Wrote {len(files)} schemas to {folder}")
