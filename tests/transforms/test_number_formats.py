from decimal import Decimal

import ml_dtypes
import numpy as np
import pytest

from reludiff.support.errors import InputError
from reludiff.transforms.number_formats import number_format

TYPES = {
    "fp16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
}


@pytest.mark.parametrize("name", TYPES)
def test_floats_round_as_the_real_type_at_every_value_and_tie(name):
    dtype = np.dtype(TYPES[name])
    with np.errstate(all="ignore"):
        grid = np.arange(1 << 8 * dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype)
        grid = np.unique(grid[np.isfinite(grid)].astype(np.float64))
        beyond = grid[-1] + (grid[-1] - grid[-2]) / 2
        ties = np.r_[(grid[1:] + grid[:-1]) / 2, beyond].astype(np.float32)
        near = [np.nextafter(ties, np.float32(end)) for end in (-np.inf, np.inf)]
        values = np.concatenate([grid.astype(np.float32), ties, *near])
        expected = values.astype(dtype).astype(np.float64)
    expected[~np.isfinite(expected)] = np.inf
    assert np.isinf(expected).any()
    assert number_format(name).round(values.astype(np.float64)).tobytes() == expected.tobytes()


def test_integers_share_a_scale_per_tensor_or_per_row():
    values = np.array([[3.0, -1.4, 0.5], [0.375, -0.2, 0.1], [0.0, 0.0, 0.0]])
    assert number_format("int3").round(values).tolist() == [[3, -1, 0], [0, 0, 0], [0, 0, 0]]
    per_row = [[3, -1, 0], [0.375, -0.25, 0.125], [0, 0, 0]]
    assert number_format("int3-channel").round(values).tolist() == per_row


@pytest.mark.parametrize("bits", [2, 4, 8, 16])
@pytest.mark.parametrize("scale", [1e-30, 1.0, 1e30])
def test_integers_use_their_levels_and_miss_by_half_a_step(bits, scale):
    values = np.random.default_rng(0).normal(size=(30, 40)) * scale
    rounded = number_format(f"int{bits}").round(values)
    assert len(np.unique(rounded)) <= 2**bits - 1
    assert np.abs(rounded - values).max() <= 0.51 * np.abs(values).max() / (2 ** (bits - 1) - 1)


@pytest.mark.parametrize("places", [0, 1, 3, 12])
def test_decimals_are_what_the_short_text_reads_as(places):
    values = np.r_[np.random.default_rng(0).normal(size=500), 0.25, 2.5].astype(np.float32).tolist()
    expected = [float(np.float32(round(Decimal(value), places))) for value in values]
    assert number_format(f"dec{places}").round(np.array(values)).tolist() == expected


@pytest.mark.parametrize(
    ("name", "bits"), [("fp16", 96), ("int4", 24 + 32), ("int4-channel", 24 + 64), ("dec1", 36)]
)
def test_bits_include_the_scales(name, bits):
    assert number_format(name).bits(np.full((2, 3), 2.5)) == bits


@pytest.mark.parametrize(
    ("spelling", "name"),
    [("FP8_E5M2", "e5m2"), ("fp8", "e4m3"), ("int8-per-channel", "int8-channel")],
)
def test_other_spellings(spelling, name):
    assert number_format(spelling).name == name


@pytest.mark.parametrize("name", ["", "fp12", "int1", "int25", "dec13", "int", "uint8", None])
def test_unknown_formats_are_refused(name):
    with pytest.raises(InputError, match="unknown number format"):
        number_format(name)
