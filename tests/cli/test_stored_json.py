"""Scripts written against version 1 of each command's `--json` keep working."""

import json
from pathlib import Path

import pytest

from tests.stored_json import lost_fields

# Each command line, run on the toy files, with the object that it printed.
SAMPLES = json.loads(Path(__file__).with_name("json_v1.json").read_text())


@pytest.mark.parametrize("line", SAMPLES)
def test_no_field_is_lost(cli, toys, line):
    (toys / "x.csv").write_text("-0.5\n0.25\n0.75\n")
    cli("verify", "--box", "box.json", "a.nnet", "b.nnet", 1, "--certificate", "a.proof")
    answer = cli(*line.split(), "--json").json()
    assert answer["schema"] == SAMPLES[line]["schema"]
    assert lost_fields(SAMPLES[line], answer) == []


def test_the_comparison_notices_a_loss():
    sample = {"a": 1, "b": [{"c": 0.5}], "d": [1], "e": None}
    assert lost_fields(sample, sample | {"new": 2}) == []
    assert lost_fields(sample, {"b": [{"c": "0.5"}], "d": [], "e": None}) == [
        ".a",
        ".b[0].c",
        ".d[0]",
    ]
