import numpy as np
import pytest
from onnx import helper, numpy_helper

from reludiff import InputError
from reludiff.adequacy import CoverageSettings, Profile, coverage
from reludiff.adequacy.data import silent
from reludiff.adequacy.recurrent_criteria import Abstraction, Projection
from reludiff.runtimes import open_runtime
from reludiff.testing.model import Model
from tests.adequacy.models import FEATURES, STEPS, UNITS, lstm_model, model_of, sequences

PAD = np.nan


@pytest.fixture(scope="module")
def runtimes():
    pytest.importorskip("sklearn")
    with open_runtime("onnxruntime") as real, open_runtime("reference") as reference:
        yield {"onnxruntime": real, "reference": reference}


@pytest.fixture
def profiled(runtimes):
    def build(model, training=None, runtime="onnxruntime", **settings):
        running = Model("m", model, None, runtimes[runtime])
        return Profile(running, training, CoverageSettings(**settings), silent)

    return build


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"direction": "reverse", "length": 3},
        {"direction": "bidirectional", "length": 2},
        {"clip": 0.4},
        {"input_forget": 1},
        {"activations": ["Tanh", "Sigmoid", "Relu"]},
    ],
)
def test_the_replay_ends_in_onnxruntimes_cell_state(profiled, options):
    seen = profiled(lstm_model(outputs=("", "", "out"), **options)).observe(sequences(5))
    length = options.get("length", STEPS)
    last = np.hstack([track.cell[:, length - 1] for track in seen.tracks])
    assert last == pytest.approx(seen.outputs, abs=1e-5)
    assert np.isnan(seen.tracks[0].forget[:, length:]).all()


def gru_model(**attributes):
    model = lstm_model(**attributes)
    node = model.graph.node[0]
    node.op_type = "GRU"
    del node.input[6:]
    for tensor in model.graph.initializer[:3]:
        values = numpy_helper.to_array(tensor)
        tensor.CopyFrom(numpy_helper.from_array(values[:, : values.shape[1] // 4 * 3], tensor.name))
    return model


@pytest.mark.parametrize(
    "options",
    [{}, {"linear_before_reset": 1, "clip": 0.4}, {"direction": "bidirectional", "length": 2}],
)
def test_a_grus_replay_ends_in_onnxruntimes_state(profiled, options):
    seen = profiled(gru_model(**options)).observe(sequences(5))
    last = np.hstack([track.hidden[:, options.get("length", STEPS) - 1] for track in seen.tracks])
    assert last == pytest.approx(seen.outputs, abs=1e-5)


def test_a_gru_that_the_verifier_reads_still_has_the_recurrent_criteria_but_no_cell(runtimes):
    scores = coverage(gru_model(), sequences(9), sequences(9)).scores
    assert {name.partition("-")[0] for name in scores} == {"important", "hidden", "forget"}
    assert scores["forget-transition"].share == 1


def test_the_batch_first_layout_is_honoured(profiled):
    model = lstm_model(shape=(1, STEPS, FEATURES), layout=1)
    del model.graph.node[0].input[5:]
    seen = profiled(model, runtime="reference").observe(sequences(3))
    assert seen.tracks[0].hidden[:, -1] == pytest.approx(seen.outputs, abs=1e-5)


def gate_model():
    """Two units whose forget gates are sigmoid(x) and 1/2, and whose candidates are tanh(x), 0."""
    w = np.zeros((1, 8, 1), np.float32)
    w[0, [4, 6]] = 1
    node = helper.make_node("LSTM", ["x", "W", "R"], ["", "out"], hidden_size=2)
    return model_of([node], (2, 1, 1), {"W": w, "R": np.zeros((1, 8, 2), np.float32)})


def test_forget_gates_and_cells_worked_out_on_paper(profiled):
    track = profiled(gate_model()).observe(np.log([[3, 2]])).tracks[0]
    assert track.forget[0] == pytest.approx(np.array([[3 / 4, 0.5], [2 / 3, 0.5]]))
    assert track.cell[0, :, 0] == pytest.approx([0.4, 0.4 * 2 / 3 + 0.3])


def test_every_kind_of_lstm_criterion_worked_out_on_paper(profiled):
    # The forget gate is 0.1 (state L) or 0.9 (state H). Training: LL, LH, LH.
    low, high = np.log(1 / 9), np.log(9)
    training = [[low, low], [low, high], [low, high]]
    measured = profiled(gate_model(), training, state_grid=(6, 2), transition_grid=(3, 2))
    scores = measured.measure([[low, low], [low, 5.0]]).scores  # LL, and L then past the grid
    assert {name: scores[name].share for name in scores if name.startswith("forget")} == {
        "forget-state": 1 / 2,
        "forget-weighted-state": 4 / 6,
        "forget-boundary": 1 / 2,
        "forget-transition": 2 / 3,
        "forget-weighted-transition": 4 / 6,
    }
    # Unit 1 stays at 0. It is the larger at both steps of LL; unit 0 is at step 1 of the other.
    assert scores["important"] == (3 / 4, 3, 4, "")


def test_the_training_set_covers_its_own_states_and_none_of_the_boundary(profiled):
    training = sequences(40)
    measured = profiled(lstm_model(direction="bidirectional", length=3), training)
    scores = measured.measure(training[::-1]).scores
    for name in set(scores) - {"important"}:
        assert scores[name].share == (0 if name.endswith("boundary") else 1)
    assert scores["important"].total == 2 * STEPS * UNITS
    assert measured.measure(training[:1], ["important"]).scores["important"].covered == 2 * 3


def test_states_transitions_and_boundary_on_a_plane():
    training = np.array([[[0, 0], [1, 1], [PAD, PAD]], [[0, 0], [0, 0.1], [1, 0]]])
    known = Abstraction([training], intervals=2, reach=1)
    assert sorted(known.state_counts) == [1, 1, 3]
    assert sorted(known.transition_counts) == [1, 1, 1, 2]
    assert len(known.boundary()) == 7  # of the cells (0, 0), (1, 0) and (1, 1)
    test = np.array([[[1, 1], [0, 1], [0, 0], [1, 1], [90, -90]]])
    assert (known.states(test) >= 0).tolist() == [[True, False, True, True, False]]
    assert (known.transitions(test) >= 0).tolist() == [[False, False, False, True, False]]
    assert (known.among(known.boundary(), test) >= 0).tolist() == [[False, True] + [False] * 3]
    assert len(Abstraction([training], 2, reach=2).boundary()) == 18


def test_projection_finds_the_main_axis_over_batches_and_drops_flat_ones():
    pytest.importorskip("sklearn")
    line = np.arange(8.0).reshape(2, 4, 1) * [3, 4]
    projection = Projection()
    projection.learn(line[:1])
    projection.learn(line[1:])
    assert np.abs(projection(line, 2)).ravel() == pytest.approx(np.abs(np.arange(8) - 3.5) * 5)


def test_constant_states_make_one_state(profiled):
    scores = profiled(gate_model(), np.zeros((1, 2))).measure(np.zeros((1, 2))).scores
    assert scores["cell-state"] == (1, 1, 1, "")
    assert scores["cell-transition"] == (1, 2, 2, "")


def test_a_replay_that_the_runtime_contradicts_is_refused(profiled, runtimes, monkeypatch):
    honest = runtimes["onnxruntime"].run
    monkeypatch.setattr(
        runtimes["onnxruntime"], "run", lambda *given: [1.05 * t for t in honest(*given)]
    )
    with pytest.raises(InputError, match=r"node cell: its replay is .* away"):
        profiled(lstm_model()).measure(sequences(20))


def test_refusals(profiled):
    with pytest.raises(InputError, match="3 of Sigmoid"):
        profiled(lstm_model(activations=["HardSigmoid", "Tanh", "Tanh"]))
    with pytest.raises(InputError, match="have 6 values each, where 8"):
        profiled(lstm_model()).measure(np.zeros((2, 6)))
    open_ended = lstm_model(shape=("a", "b", FEATURES))
    del open_ended.graph.node[0].input[5:]
    with pytest.raises(InputError, match="gives it 4 sequences"):
        profiled(open_ended).measure(sequences(2))
    with pytest.raises(InputError, match="too fine"):
        profiled(lstm_model(), sequences(9), state_grid=(3, 10**8)).measure(sequences(2))
    with pytest.raises(InputError, match="needs an LSTM, a GRU or a network that loads"):
        coverage(model_of([helper.make_node("Acos", ["x"], ["out"])], (1, 2), {}), [[0, 0]])
