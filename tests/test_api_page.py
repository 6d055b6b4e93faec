import torchdemeter as td
from scripts.write_api import PAGE, page


def test_the_api_reference_is_current_and_has_every_public_name():
    written = PAGE.read_text("utf-8")
    assert written == page(), "run: python -m scripts.write_api"
    assert [name for name in td.__all__ if f"\n### {name}\n" not in written] == []
