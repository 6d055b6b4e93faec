import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from requests.adapters import HTTPAdapter

import torchdemeter as td
from torchdemeter.cli.main import main
from torchdemeter.workflows.download import ANNOTATIONS, DOI, SCREENS

NAMES = [*ANNOTATIONS, *(name for names in SCREENS.values() for name in names)]
LISTING = "/api.figshare.com/v2/articles/6025238/versions/6"


@pytest.fixture
def archive(monkeypatch):
    """Figshare's answers by address, from a server on this machine to which every request is diverted."""
    files = [
        {
            "name": name.replace("-", "").lower() if name.startswith("drive") else name,
            "download_url": f"https://files.invalid/{name}",
            "computed_md5": hashlib.md5(name.encode()).hexdigest(),
        }
        for name in [*NAMES, "D2_combined_gene_dep_scores.csv"]
    ]
    pages = {f"/files.invalid/{name}": name for name in NAMES} | {
        "/figshare.com/articles/6025238/6": "",
        f"/api.figshare.com/v2/articles?doi={DOI}": json.dumps([{"id": 6025238}]),
        LISTING: json.dumps({"files": files}),
    }

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(302 if self.path == f"/doi.org/{DOI}" else 200 if self.path in pages else 404)
            self.send_header("Location", "https://figshare.com/articles/6025238/6")
            self.end_headers()
            self.wfile.write(pages.get(self.path, "").encode())

        def log_message(self, *_):
            pass

    send = HTTPAdapter.send

    def divert(adapter, request, **_):
        local = request.copy()
        local.url = request.url.replace("https://", f"http://127.0.0.1:{server.server_port}/", 1)
        assert local.url.startswith("http://127.0.0.1:")
        response = send(adapter, local, stream=True, timeout=10, proxies={})
        response.url = request.url
        return response

    monkeypatch.setattr(HTTPAdapter, "send", divert)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield pages
        server.shutdown()


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


@pytest.mark.parametrize(("words", "names"), [([], NAMES), (["DRIVE"], [*ANNOTATIONS, *SCREENS["drive"]])])
def test_chosen_screens_come_with_the_map_and_controls(archive, tmp_path, words, names):
    assert main(["download", *words, "--out", str(tmp_path)]) == 0
    assert contents(tmp_path) == {name: name for name in names}


@pytest.mark.parametrize("fault", ["changed", "absent"])
def test_failed_file_is_not_kept_and_a_second_run_fetches_only_the_rest(archive, tmp_path, fault, capsys):
    (last,) = SCREENS["marcotte"]
    del archive[f"/files.invalid/{last}"]
    if fault == "changed":
        archive[f"/files.invalid/{last}"] = "something else"
    assert main(["download", "marcotte", "--out", str(tmp_path)]) == 1
    assert f"{last} could not be fetched" in capsys.readouterr().err
    assert set(contents(tmp_path)) == set(ANNOTATIONS)
    archive.update({f"/files.invalid/{name}": "not asked for again" for name in ANNOTATIONS})
    archive[f"/files.invalid/{last}"] = last
    assert [path.read_text() for path in td.download("marcotte", out=tmp_path)] == [*ANNOTATIONS, last]


def test_edited_file_is_replaced_only_with_overwrite(archive, tmp_path):
    (tmp_path / "sample_info.csv").write_text("mine")
    with pytest.raises(td.InputError, match=r"already has sample_info\.csv"):
        td.download("annotations", out=tmp_path)
    assert contents(tmp_path) == {"sample_info.csv": "mine"}
    td.download("annotations", out=tmp_path, overwrite=True)
    assert contents(tmp_path)["sample_info.csv"] == "sample_info.csv"


def test_unknown_set_missing_file_and_broken_listing_are_told_apart(archive, tmp_path):
    with pytest.raises(td.InputError, match="no data set 'avana'"):
        td.download("avana", out=tmp_path / "new")
    archive[LISTING] = archive[LISTING].replace("Hart-pos", "other")
    with pytest.raises(td.InputError, match=r"has no 'Hart-pos-controls\.csv'"):
        td.download(out=tmp_path / "new")
    archive[LISTING] = "<html>"
    with pytest.raises(OSError, match="list of files"):
        td.download(out=tmp_path / "new")
    assert not (tmp_path / "new").exists()
