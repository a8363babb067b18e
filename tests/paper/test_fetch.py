"""Fetching, from a loopback server or a local folder and never from upstream."""

import functools
import hashlib
import http.server
import threading

import pytest

from reludiff.paper.fetch import Download, fetch, has_digest, pinned_downloads
from reludiff.support.errors import InputError
from tests.shared_data import shared

NET = b"hello\n"
NET_BLOB = "git-blob:ce013625030ba8dba906f756967f9e9ca394464a"  # by `git hash-object`
HAR = b"""static float HAR_test[2][2] = {\n{2.5000000e-001,-1.0e+000,},\n{1.25e-002,0},\n};
static int HAR_correct_class[2] = {\n4,\n0,\n};"""
PIXELS = b"static int other[1] = {9};\nstatic int random_pixels[2][2] = {\n{7,8},\n{1,2},\n};"
KEPT = {"nnet/a.nnet": NET, "har.csv": b"4,0.25,-1\n0,0.0125,0\n", "pixels.csv": b"7,8\n1,2\n"}
UPSTREAM = {"code/a.nnet": NET, "code/HAR.h": HAR, "code/mnist.h": PIXELS}


def sha256(content):
    return "sha256:" + hashlib.sha256(content).hexdigest()


DOWNLOADS = [
    Download(name, "owner/repo", "abc", path, len(content), sha256(content), sha256(kept))
    for (name, kept), (path, content) in zip(KEPT.items(), UPSTREAM.items(), strict=True)
]
DOWNLOADS[0] = DOWNLOADS[0]._replace(size=None, digest=NET_BLOB, kept_digest=NET_BLOB)


def fill(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def contents(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.setenv("RELUDIFF_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return tmp_path / "data"


class Handler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.path.startswith("/broken/"):
            self.send_error(500, "Out of order")
        else:
            super().do_GET()

    def copyfile(self, source, target):
        target.write(source.read(3 if self.path.startswith("/cut/") else -1))

    def log_message(self, *arguments):
        pass


@pytest.fixture
def url(tmp_path):
    handler = functools.partial(Handler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
        thread.join()


@pytest.mark.parametrize("served", [False, True])
@pytest.mark.parametrize(
    ("prefix", "files"),
    [("owner/repo/abc", UPSTREAM), ("repo", UPSTREAM), ("", UPSTREAM), ("", KEPT)],
)
def test_each_layout_fills_the_folder(tmp_path, data, url, served, prefix, files):
    fill(tmp_path / "source" / prefix, files)
    source, reports = f"{url if served else tmp_path}/source/", []
    fetched = fetch(source, DOWNLOADS, lambda *report: reports.append(report[:2]))
    assert contents(data) == KEPT
    assert fetched.written == list(KEPT)
    assert reports[-1] == (2, 3)


def test_only_missing_and_damaged_files_are_fetched_again(tmp_path, data):
    fill(tmp_path / "source", UPSTREAM)
    fill(data, {"nnet/a.nnet": NET, "har.csv": b"4,0.2"})
    fetched = fetch(str(tmp_path / "source"), DOWNLOADS)
    assert (fetched.present, fetched.written) == (["nnet/a.nnet"], ["har.csv", "pixels.csv"])
    assert contents(data) == KEPT


@pytest.mark.parametrize(
    ("folder", "message"),
    [("wrong", "hash is not the pinned one"), ("cut", "hash is not"), ("broken", "Out of order")],
)
def test_a_bad_download_leaves_nothing_behind(tmp_path, data, url, folder, message):
    fill(tmp_path / "cut", UPSTREAM)
    fill(tmp_path / "wrong", {"code/a.nnet": b"hullo\n"})
    with pytest.raises(InputError, match=message):
        fetch(f"{url}/{folder}", DOWNLOADS)
    assert contents(data) == {}


def test_a_checkout_of_one_artifact_lacks_the_others_file(tmp_path):
    fill(tmp_path / "source", UPSTREAM)
    other = DOWNLOADS[2]._replace(name="b.csv", digest=sha256(b"b"), kept_digest=sha256(b"c"))
    assert fetch(str(tmp_path / "source"), [*DOWNLOADS, other]).missing == ["b.csv"]


def test_the_command_fails_on_a_source_without_the_data(cli, tmp_path, url):
    for source, message in ((url, "and 47 more"), (tmp_path / "none", "neither a folder")):
        run = cli("data", "fetch", "--from", source)
        assert (run.code, message in run.stderr) == (2, True)


def test_the_command_copies_the_papers_data(cli, data):
    run = cli("data", "fetch", "--from", shared("paper"))
    assert run.code == 0
    assert "fetched 50 files" in run.stdout
    assert "mnist_relu_4_1024.nnet" in run.stderr
    digests = {download.name: download.kept_digest for download in pinned_downloads()}
    assert all(has_digest(content, digests[name]) for name, content in contents(data).items())
    assert cli("data", "path").stdout == f"{data}\n"
