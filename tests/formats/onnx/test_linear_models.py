"""scikit-learn's linear models, as skl2onnx writes them."""

import numpy as np
import pytest

import reludiff
from tests.formats.onnx.graphs import assert_close, inputs_for

X = np.random.default_rng(0).normal(size=(60, 4)).astype(np.float32)


def exported(estimator, y):
    return pytest.importorskip("skl2onnx").to_onnx(estimator.fit(X, y), X[:1])


@pytest.fixture
def models():
    return pytest.importorskip("sklearn.linear_model")


@pytest.mark.parametrize("targets", [1, 3])
def test_a_regressor(models, targets):
    estimator = models.Ridge()
    network = reludiff.load(exported(estimator, X[:, :targets] * 2 + 1))
    x = inputs_for(network)
    assert_close(network(x), estimator.predict(x).reshape(len(x), -1))


@pytest.mark.parametrize("classes", [2, 3])
def test_a_classifier_gives_its_probabilities_and_can_be_rounded(models, classes):
    estimator = models.LogisticRegression()
    a = reludiff.load(exported(estimator, X[:, :classes].argmax(axis=1)))
    x = inputs_for(a)
    assert_close(a(x), estimator.predict_proba(x))
    b = reludiff.truncate(a)
    weights = a.stages[0].terms[0].map.weights
    assert np.array_equal(b.stages[0].terms[0].map.weights, weights.astype(np.float16))
    assert np.array_equal(b.stages[0].bias, a.stages[0].bias.astype(np.float16))
    box = reludiff.Box([2, -1, -1, -1], [3, 0, 0, 0])
    assert reludiff.verify(a, b, box, top1=True, threads=1).verdict == "verified"
