import json
import zlib

import numpy as np
import pytest

from reludiff import CertificateError, InputError, check
from reludiff.certificate import storage
from reludiff.certificate.storage import read_certificate, write_certificate

FIRST_LINE = b"reludiff certificate 1\n"


@pytest.fixture
def read(tmp_path):
    def run(content):
        (tmp_path / "file").write_bytes(content)
        return read_certificate(tmp_path / "file")

    return run


def parts(proved):
    head, _, arrays = zlib.decompress(proved.path.read_bytes()[len(FIRST_LINE) :]).partition(b"\n")
    return json.loads(head), arrays


def packed(fields, arrays):
    return FIRST_LINE + zlib.compress(json.dumps(fields).encode() + b"\n" + arrays)


@pytest.mark.parametrize("name", ["copy", "copy.gz"])
def test_what_is_read_is_written_back_the_same(by_neurons, tmp_path, name):
    write_certificate(tmp_path / name, by_neurons.certificate)
    write_certificate(tmp_path / "again", read_certificate(tmp_path / name))
    assert (tmp_path / "again").read_bytes() == by_neurons.path.read_bytes()


def test_a_file_cut_anywhere_is_rejected(by_inputs, read):
    content = by_inputs.path.read_bytes()
    for length in range(1, len(content)):
        with pytest.raises(CertificateError, match="cut short"):
            read(content[:length])


def test_a_damaged_file_is_rejected(by_inputs, read):
    content = by_inputs.path.read_bytes()
    for place in range(len(FIRST_LINE), len(content), 3):
        with pytest.raises(CertificateError):
            read(content[:place] + bytes([content[place] ^ 0xFF]) + content[place + 1 :])
    with pytest.raises(CertificateError, match="after its end"):
        read(content + content)


@pytest.mark.parametrize("content", [b"", b"{}", b"\x80\x04pickle", b"PK\x03\x04"])
def test_another_kind_of_file_is_bad_input(read, content):
    with pytest.raises(InputError, match="not a certificate"):
        read(content)


def test_a_later_version_is_bad_input(by_inputs, read):
    with pytest.raises(InputError, match="format version 99"):
        read(by_inputs.path.read_bytes().replace(b"1\n", b"99\n", 1))


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_ROWS"])
def test_limits_on_size(by_inputs, read, monkeypatch, tmp_path, limit):
    monkeypatch.setattr(storage, limit, 0)
    with pytest.raises(CertificateError, match="more than the limit"):
        read(by_inputs.path.read_bytes())
    with pytest.raises(InputError, match="too large"):
        write_certificate(tmp_path / "large", by_inputs.certificate)


@pytest.mark.parametrize("content", [b"", b"[]\n", b"\xff\n", b"[" * 100_000 + b"\n"], ids=range(4))
def test_a_stream_without_our_json(read, content):
    with pytest.raises(CertificateError, match="malformed"):
        read(FIRST_LINE + zlib.compress(content))


def test_arrays_that_are_too_short_or_too_long(by_neurons, read):
    fields, arrays = parts(by_neurons)
    for changed in arrays[:-4], arrays + bytes(4):
        with pytest.raises(CertificateError, match="malformed"):
            read(packed(fields, changed))


@pytest.mark.parametrize("end", [np.nan, np.inf, 2.0])
def test_a_box_that_is_empty_or_unbounded(by_inputs, read, end):
    fields, arrays = parts(by_inputs)
    with pytest.raises(CertificateError, match="the box is"):
        read(packed(fields, np.array(end, "<f8").tobytes() + arrays[8:]))


def places(value):
    """Every container in a JSON value, with each of its keys."""
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def test_a_wrong_value_in_any_field_is_rejected(by_neurons, read):
    fields, arrays = parts(by_neurons)
    for container, key in places(fields):
        right = container[key]
        for container[key] in ({"?": 1}, [[1.5]], -7, 10**30, float("nan")):
            with pytest.raises(CertificateError):
                check(read(packed(fields, arrays)), by_neurons.a, by_neurons.b)
        container[key] = right
    for name in fields:
        with pytest.raises(CertificateError, match=f"lacks '{name}'"):
            read(packed({key: fields[key] for key in fields.keys() - {name}}, arrays))
