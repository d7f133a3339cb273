import importlib.util
import threading
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

CONTENT = b"(a b)\n"


@pytest.fixture
def corpora():
    spec = importlib.util.spec_from_file_location(
        "corpora", Path(__file__).parents[1] / "examples/corpora.py"
    )
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        status, body = self.server.reply
        self.send_response(status)
        self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        """Keep the test output quiet."""


@pytest.fixture
def server(corpora, tmp_path, monkeypatch):
    corpora.REGISTRY = tmp_path / "sums"
    corpora.REGISTRY.write_text(f"{sha256(CONTENT).hexdigest()}  craft/dev/1.tree\n")
    monkeypatch.setenv("DGL_TREELSTM_DATA", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.reply = [], (200, CONTENT)
        corpora.HOST = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_corpus_is_downloaded_once_and_again_if_damaged(corpora, server, tmp_path):
    assert corpora.corpus("craft") == corpora.corpus("craft") == tmp_path / "cache/craft"
    assert server.requests == [f"/{corpora.SOURCES['craft/']}/1.tree"]
    (tmp_path / "cache/craft/dev/1.tree").write_text("damaged")
    assert (corpora.corpus("craft") / "dev/1.tree").read_bytes() == CONTENT


@pytest.mark.parametrize("reply", [(200, b"(x y)\n"), (200, b"(a"), (404, CONTENT)])
def test_a_broken_download_does_not_stay(corpora, server, tmp_path, reply):
    server.reply = reply
    with pytest.raises(ValueError, match=r"could not fetch .*1\.tree.*--data"):
        corpora.corpus("craft")
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_a_users_folder_is_used_without_a_download(corpora, server, tmp_path):
    folder = tmp_path / "data/craft"
    (folder / "dev").mkdir(parents=True)
    with pytest.raises(ValueError, match=r"lacks 1 .*dev/1\.tree"):
        corpora.corpus("craft", tmp_path / "data")
    (folder / "dev/1.tree").write_bytes(CONTENT)
    assert corpora.corpus("craft", tmp_path / "data") == corpora.corpus("craft", str(folder)) == folder
    assert server.requests == []


def test_every_registered_file_has_its_own_source(corpora):
    files = corpora.REGISTRY.read_text().split()[1::2]
    assert {file.partition("/")[0] for file in files} == set(corpora.NAMES)
    assert len(set(map(corpora.source_url, files))) == len(files)
    with pytest.raises(ValueError, match="unknown corpus"):
        corpora.corpus("brown", ".")
