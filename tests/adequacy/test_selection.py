import numpy as np
import pytest
from onnx import helper

from reludiff import InputError, Network
from reludiff.adequacy import select
from reludiff.adequacy.faults import NOISE, _with_strays_adopted, cluster_failures
from tests.adequacy.models import model_of

pytest.importorskip("sklearn")

POOL = np.array([[0, 0], [2, 0], [2, 0], [0, 1], [1.5, 0.2]])
IDENTITY = Network.dense([np.eye(2)], [[0, 0]])


def clumps(centres, size):
    noise = np.random.default_rng(0).normal(0, 0.01, (len(centres) * size, len(centres[0])))
    return np.repeat(centres, size, axis=0) + noise


@pytest.fixture
def quick_umap(monkeypatch):
    """Compiling UMAP takes a minute, so it is interpreted, on one small setting."""
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    monkeypatch.setattr("reludiff.adequacy.faults._NEIGHBOURS", [(5, 3)])
    monkeypatch.setattr("reludiff.adequacy.faults._DIMENSIONS", (2, 2))
    pytest.importorskip("umap")


def test_picking_and_scoring():
    picked = select(POOL, 2, ncd=True)
    assert picked.indices.tolist() == [1, 3]
    assert picked.geometric_diversity == pytest.approx(0, abs=1e-5)
    assert picked.std == pytest.approx(0.5**0.5)
    assert picked.to_json() == select(POOL, subset=[1, 3], ncd=True).to_json()
    assert select(POOL).indices.tolist() == [0, 1, 2, 3, 4]


def test_features_from_a_layer():
    network = Network.dense([[[-1, 1]], [[1], [2], [3]]], [[0], [0, 0, 0]])
    picked = select(POOL, 1, model=network, layer=0)
    assert (picked.indices.tolist(), picked.features) == ([3], 1)


def test_a_models_last_hidden_layer_gives_the_features_and_its_rank_is_noted():
    network = Network.dense([[[1, 0]], [[1], [2], [3]]], [[0], [0, 0, 0]])
    picked = select(POOL, 3, model=network)
    assert (picked.indices.tolist(), picked.features, picked.layer) == ([1, 0, 4], 1, 0)
    assert "span only 1 dimensions" in picked.notes[0]
    raw = select(POOL, 2, model=network, raw_features=True)
    assert (raw.indices.tolist(), raw.layer, raw.notes) == ([1, 3], None, ())


def test_features_from_any_onnx_graph_keep_the_inputs_shape():
    nodes = [
        helper.make_node("Sin", ["x"], ["wave"]),
        helper.make_node("ReduceSum", ["wave", "axis"], ["out"]),
    ]
    extractor = model_of(nodes, ("batch", "h", "w"), {"axis": np.array([2])})
    pool = np.array([0, 3, 1.5]).reshape(3, 1, 1) * np.ones((2, 3))
    picked = select(pool, 1, extractor=extractor)
    assert (picked.indices.tolist(), picked.features) == ([2], 2)
    assert select(pool, 1, extractor=extractor, layer="wave").features == 6
    with pytest.raises(InputError, match="no tensor named 'nothing'"):
        select(pool, 1, extractor=extractor, layer="nothing")


def test_faults_are_the_clusters_that_a_set_hits(quick_umap):
    pool = clumps([[1, 0], [0.3, 0], [0, 1], [0, 0.4]], 8)
    labels = np.repeat([1, 1, 0, 1], 8)  # the last clump is predicted right
    found = select(pool, model=IDENTITY, labels=labels).failures["mispredicted"]
    assert found.within(np.arange(32)) == (24, 3, 3)
    assert found.within(np.array([0, 1, 2, 20, 30])) == (4, 2, 2)


def test_an_input_that_most_settings_cluster_is_no_fault_of_its_own():
    tried = np.array([[0, 1, NOISE, NOISE], [0, 1, 1, NOISE], [4, 3, 3, 4]])
    assert _with_strays_adopted(tried[0], tried).tolist() == [0, 1, 1, NOISE]


def test_the_labels_part_failures_that_look_alike():
    clusters = cluster_failures(np.zeros((12, 3)), np.arange(12) % 2, np.full(12, 2)).clusters
    assert len(set(clusters[::2])) == len(set(clusters[1::2])) == 1
    assert sorted(clusters[:2]) == [0, 1]


@pytest.mark.parametrize("count", [0, 3, 30])
def test_failures_with_no_structure_are_each_a_fault_of_their_own(count):
    found = cluster_failures(np.ones((count, 2)), np.zeros(count), np.ones(count))
    assert (found.clusters.tolist(), found.silhouette) == ([NOISE] * count, None)


def test_disagreement_by_class_or_by_distance():
    other = Network.dense([[[1, 0], [0, 9]]], [[0, 0]])
    by_class = select(POOL, model=IDENTITY, other=other).failures["disagreeing"]
    by_distance = select(POOL, model=IDENTITY, other=other, epsilon=1).failures["disagreeing"]
    assert (by_class.indices.tolist(), by_distance.indices.tolist()) == ([4], [3, 4])
    counted = by_distance.to_json(np.array([0, 3]))
    assert [counted[name] for name in ("inputs", "clusters", "unclustered")] == [1, 0, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"count": 6}, "6 inputs from a pool of 5"),
        ({"count": 1, "subset": [0]}, "not both"),
        ({"subset": [5]}, "names row 5"),
        ({"subset": [0.5]}, "list of row numbers"),
        ({"layer": 0}, "need a model"),
        ({"layer": "a", "model": IDENTITY}, "no named tensors"),
        ({"layer": 0, "model": IDENTITY, "raw_features": True}, "from no layer"),
        ({"other": IDENTITY}, "needs a model"),
        ({"model": IDENTITY, "labels": [0, 1]}, "each of the 5 inputs"),
        ({"model": IDENTITY, "labels": [0, 1, 2, 0, 0]}, "row 2 has label 2"),
        ({"model": Network.dense([np.eye(3)], [[0] * 3])}, "2 values each, where 3"),
        ({"model": IDENTITY, "other": Network.dense([[[1, 1]]], [[0]])}, "2 outputs and the other"),
        (dict.fromkeys(("model", "other"), Network.dense([[[1, 1]]], [[0]])), "give an epsilon"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(InputError, match=message):
        select(POOL, **options)
