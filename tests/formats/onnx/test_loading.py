import gzip

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from reludiff.formats.onnx import from_model, read_model
from reludiff.support import files
from reludiff.support.errors import InputError
from tests.formats.onnx.graphs import Graph

WEIGHTS = np.float32([1, 2, 3])


def external(tensor, **entries):
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def model_with_external_data(tmp_path, **entries):
    """Write model/net.onnx, with the right bytes both in model/data and, outside, in data."""
    folder = tmp_path / "model"
    folder.mkdir()
    for place in (tmp_path, folder):
        (place / "data").write_bytes(WEIGHTS.tobytes())
    g = Graph([3])
    g.Mul(g.x, WEIGHTS)
    external(g.initializers[0], **entries)
    (folder / "net.onnx").write_bytes(g.model().SerializeToString())
    return folder / "net.onnx"


def test_any_graph_is_read_gzipped_or_not(tmp_path):
    g = Graph([5, 1, 3])
    g.LSTM(g.x, g.random(1, 8, 3), g.random(1, 8, 2), hidden_size=2)
    content = g.model().SerializeToString()
    for packed in (content, gzip.compress(content)):
        (tmp_path / "net.onnx").write_bytes(packed)
        assert read_model(tmp_path / "net.onnx") == g.model()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no graph"),
        (b"\x08\x07:\xff\x01abc", "cut short"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    ],
)
def test_other_files_are_refused(tmp_path, content, cause):
    (tmp_path / "net.onnx").write_bytes(content)
    with pytest.raises(InputError, match=rf"net\.onnx: .*{cause}"):
        read_model(tmp_path / "net.onnx")


def test_no_prefix_of_a_model_is_taken_for_one(tmp_path):
    g = Graph([3])
    g.Relu(g.Mul(g.x, WEIGHTS))
    content = g.model().SerializeToString()
    for length in range(len(content)):
        (tmp_path / "net.onnx").write_bytes(content[:length])
        with pytest.raises(InputError):
            from_model(read_model(tmp_path / "net.onnx"))


def test_deep_nesting_is_refused(tmp_path):
    def field(tag, body):
        return bytes([tag, len(body) & 127 | 128, len(body) >> 7]) + body

    graph = b""
    for _ in range(1000):  # a graph holds a node, which holds an attribute, which holds a graph
        graph = field(0x0A, field(0x2A, field(0x32, graph)))
    (tmp_path / "net.onnx").write_bytes(field(0x3A, graph))
    with pytest.raises(InputError, match="not an ONNX model, or"):
        read_model(tmp_path / "net.onnx")


def test_external_data_as_onnx_writes_it(tmp_path, monkeypatch):
    g = Graph([1, 3])
    g.Gemm(g.x, g.random(3, 4), g.Constant(value=numpy_helper.from_array(g.random(4), "bias")))
    options = {"save_as_external_data": True, "size_threshold": 0, "convert_attribute": True}
    onnx.save(g.model(), tmp_path / "net.onnx", **options)
    monkeypatch.chdir(tmp_path)
    assert from_model(read_model("net.onnx")).digest() == g.network().digest()


def test_external_data_through_links_that_stay_inside(tmp_path):
    path = model_with_external_data(tmp_path, location="link")
    (path.parent / "link").symlink_to("data")
    (tmp_path / "alias").symlink_to(path.parent)
    assert from_model(read_model(tmp_path / "alias" / path.name))([1, 1, 1]).tolist() == [1, 2, 3]


@pytest.mark.parametrize("location", ["../data", "{}/data", "file-link", "folder-link/data"])
def test_external_data_cannot_leave_the_folder(tmp_path, location):
    path = model_with_external_data(tmp_path, location=location.format(tmp_path))
    (path.parent / "file-link").symlink_to(tmp_path / "data")
    (path.parent / "folder-link").symlink_to(tmp_path)
    with pytest.raises(InputError, match="outside the model's folder"):
        read_model(path)


def test_external_data_in_a_sub_graph_cannot_leave_either(tmp_path):
    tensor = external(numpy_helper.from_array(WEIGHTS, "w"), location="../data")
    branch = helper.make_graph([], "branch", [], [onnx.ValueInfoProto(name="w")], [tensor])
    g = Graph([3])
    g.If(np.array(True), then_branch=branch, else_branch=branch)
    path = model_with_external_data(tmp_path)
    path.write_bytes(g.model().SerializeToString())
    with pytest.raises(InputError, match="outside the model's folder"):
        read_model(path)


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({}, "no such file"),
        ({"location": "missing"}, "no such file"),
        ({"location": "a\0b"}, "null"),
        ({"location": "data", "length": 2**60}, "has 12 bytes"),
        ({"location": "data", "offset": -4}, "has 12 bytes"),
        ({"location": "data", "offset": "four"}, "invalid literal"),
    ],
)
def test_bad_external_data_is_refused(tmp_path, entries, cause):
    with pytest.raises(InputError, match=f"tensor 'c0'.*{cause}"):
        read_model(model_with_external_data(tmp_path, **entries))


def test_external_data_counts_towards_the_size_limit(tmp_path, monkeypatch):
    path = model_with_external_data(tmp_path, location="data")
    monkeypatch.setattr(files, "MAX_FILE_BYTES", path.stat().st_size + 11)
    with pytest.raises(InputError, match="over the limit"):
        read_model(path)


def test_a_model_in_memory_opens_no_file(tmp_path, monkeypatch):
    path = model_with_external_data(tmp_path, location="data")
    monkeypatch.chdir(path.parent)
    with pytest.raises(InputError, match="give the model's path"):
        from_model(onnx.load(path, load_external_data=False))
