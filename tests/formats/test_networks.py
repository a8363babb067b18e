import gzip
import pickle

import numpy as np
import onnx
import pytest

from reludiff.formats.networks import load, save
from reludiff.network import Network
from reludiff.support.errors import InputError

NETWORK = Network.dense([[[1, -2], [0.5, 4]], [[3, -1]]], [[0.25, -1], [2]])
X = np.array([[1.0, -1.0], [0.5, 2.0]])


@pytest.mark.parametrize("written", ["a.nnet", "a.onnx", "a.nnet.gz", "a.onnx.gz"])
@pytest.mark.parametrize("renamed", ["b.nnet", "b.onnx", "b"])
def test_the_content_decides_the_format(tmp_path, written, renamed):
    save(NETWORK, tmp_path / written)
    path = (tmp_path / written).rename(tmp_path / renamed)
    assert load(path)(X).tolist() == NETWORK(X).tolist()
    assert load(path).name == str(path)


def test_a_model_in_memory(tmp_path):
    save(NETWORK, tmp_path / "a.onnx")
    assert load(onnx.load(tmp_path / "a.onnx"))(X).tolist() == NETWORK(X).tolist()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (pickle.dumps([1]), "a pickle"),
        (b"PK\x03\x04...", "export the model to ONNX"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (gzip.compress(b"1,2,3\n" * 100, mtime=0)[:-9], "cut short or damaged"),
    ],
    ids=range(4),
)
def test_other_files_are_named(write, content, message):
    with pytest.raises(InputError, match=message):
        load(write("model", content))


def test_bad_arguments(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        load(tmp_path / "missing.nnet")
    with pytest.raises(InputError, match="not int"):
        load(0)
    with pytest.raises(InputError, match=r"must end in \.nnet or \.onnx"):
        save(NETWORK, tmp_path / "a.txt")
