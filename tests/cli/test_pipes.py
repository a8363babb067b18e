"""Every input may be a pipe, which can be read only once and has no telling name."""

import hashlib
import os

import numpy as np
import pytest

from reludiff import load, save
from tests.toy_files import write_pair_spec


@pytest.fixture
def pipe(toys):
    """`pipe(name)` returns the path of a pipe that holds this small file."""
    readers = []

    def pipe(name):
        reader, writer = os.pipe()
        os.write(writer, (toys / name).read_bytes())
        os.close(writer)
        readers.append(reader)
        return f"/dev/fd/{reader}"

    yield pipe
    for reader in readers:
        os.close(reader)


@pytest.mark.parametrize("name", ["b.nnet.gz", "b.onnx", "b.onnx.gz"])
def test_a_network(pipe, name):
    pytest.importorskip("onnx")
    save(load("b.nnet"), name)
    assert load(pipe(name))([1.0]).tolist() == [1.5]


@pytest.mark.parametrize("name", ["x.csv", "x.npy", "x.npz"])
def test_samples_that_are_read_twice_and_their_certificate(cli, pipe, toys, name):
    (toys / "x.csv").write_text("0.5\n-0.5\n")
    np.save("x.npy", [[0.5], [-0.5]])
    np.savez("x.npz", x=[[0.5], [-0.5]])
    region = "--center", pipe(name), "--radius", 0.1
    assert cli("verify", *region, "a.nnet", "b.nnet", 1, "--certificate", "proof").code == 0
    assert cli("check", pipe("proof"), pipe("a.nnet"), pipe("b.nnet")).code == 0


def test_a_spec(cli, pipe, toys):
    write_pair_spec(toys / "s.vnnlib", 0.25)
    assert cli("verify", "--vnnlib", pipe("s.vnnlib"), "a.nnet", "b.nnet").code == 1


def test_a_list_names_files_in_the_current_folder(cli, pipe, toys):
    (toys / "list.csv").write_text("a,b,box,epsilon\na.nnet,b.nnet,box.json,0.25\n")
    assert cli("batch", pipe("list.csv"), "--out", "out.jsonl").code == 1


def test_a_report_has_the_hash_of_what_was_piped(cli, pipe, toys):
    pytest.importorskip("jinja2")
    cli("verify", "--box", pipe("box.json"), pipe("a.nnet"), "b.nnet", 1, "--report", "r.html")
    for name in ("box.json", "a.nnet"):
        digest = hashlib.sha256((toys / name).read_bytes()).hexdigest()
        assert digest in (toys / "r.html").read_text()
