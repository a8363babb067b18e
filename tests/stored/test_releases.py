"""What a release stored still opens and means the same, and what it offered is still there."""

import json
import shutil
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import reludiff
from reludiff.certificate.contents import Split
from reludiff.claim.question import serialised
from reludiff.engine.search.checkpoint_file import read_checkpoint
from reludiff.network import Dense, LogSoftmax, Network, Round, Softplus, Stage, Term
from reludiff.question import Avoids, Case, Constraint
from tests.engine.long_runs import paths
from tests.limits import HANG
from tests.stored.samples import KINDS, arguments, interface, neurons_searched, run

V1 = Path(__file__).with_name("v1")
SAMPLES = json.loads((V1 / "samples.json").read_text())


def stored(suffix):
    return sorted(path.stem for path in V1.glob(f"*{suffix}"))


def test_networks_keep_their_digests():
    digests = json.loads((V1 / "digests.json").read_text())
    assert len(digests) == 2 * len(KINDS)
    assert {name: reludiff.load(V1 / name).digest() for name in digests} == digests


def test_the_other_activations_keep_their_digest():
    activations = Round("float16"), Softplus(), LogSoftmax([[0]]), Round("bfloat16")
    stages = [Stage((Term(k, Dense([[1.0]])),), [0.0], f) for k, f in enumerate(activations)]
    assert Network(1, tuple(stages)).digest() == (
        "742f56b0a1fc20e2ff72e5d998192c9f5b500dfecf125b7cbb042b92c001f378"
    )


def test_a_new_attribute_changes_no_digest():
    network = reludiff.load(V1 / "pooled_a.onnx")
    before = network.digest()
    network.stages[0].activation.extra = network.stages[0].terms[0].map.extra = 1
    assert network.digest() == before


def test_a_spec_is_serialised_as_checkpoints_hold_it():
    terms = ((0, Fraction(-1)),), ((1, Fraction(1, 3)),)
    question = Avoids((Case((Constraint(*terms, Fraction(1, 20), True),), (0, 2)),))
    assert json.dumps(serialised(question), default=str) == (
        '["Avoids", {"cases": [[[[[[0, "-1"]], [[1, "1/3"]], "1/20", true]], [0, 2]]]}]'
    )


@pytest.mark.parametrize("name", stored(".proof"))
def test_a_certificate_is_confirmed(name):
    a, b, _ = arguments(V1, SAMPLES[name])
    assert reludiff.check(V1 / f"{name}.proof", a, b).verdict == SAMPLES[name]["verdict"]


@pytest.mark.parametrize("kind", KINDS)
def test_the_open_boxes_have_splits_on_neurons(kind):
    boxes = paths(read_checkpoint(V1 / f"{kind}.checkpoint").state.boxes)
    splits = {decision >> 1 & 3 for _, *path in boxes for decision in path}
    assert splits & {Split.NEURON_A, Split.NEURON_B}


@pytest.mark.parametrize("name", stored(".checkpoint"))
def test_a_checkpoint_resumes_on_the_same_neurons(name, tmp_path):
    sample, proof = SAMPLES[name], tmp_path / "proof"
    options = {"checkpoint": shutil.copy(V1 / f"{name}.checkpoint", tmp_path), "timeout": HANG}
    with neurons_searched() as found:
        result = run(V1, sample, certificate=proof if sample["certified"] else None, **options)
    assert (result.verdict, result.reason) == (sample["verdict"], None)
    assert any(note.startswith("Resumed") for note in result.notes)

    values, (lower, upper) = np.load(V1 / "neurons.npz")[name], np.moveaxis(found[0], 2, 0)
    assert values.shape == lower.shape
    assert ((lower - 1e-5 <= values) & (values <= upper + 1e-5)).all()
    if sample["certified"]:  # the old half of the proof and the new half fit together
        assert reludiff.check(proof, *arguments(V1, sample)[:2]).verdict == "verified"


def test_no_name_parameter_flag_or_choice_is_lost():
    now, released = interface(), json.loads((V1 / "interface.json").read_text())
    lost = {name: parts for name, parts in released.items() if not {*parts} <= {*now.get(name, ())}}
    assert (released.keys() - now.keys(), lost) == (set(), {})
