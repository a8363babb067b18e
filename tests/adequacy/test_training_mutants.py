import json

import numpy as np
import pytest

from reludiff import InputError
from reludiff.adequacy import analyse_training
from reludiff.adequacy.relations import RELATIONS, Case
from reludiff.adequacy.training_runs import Labelled, Run


def blobs(count, seed):
    """Three classes in three attributes, and a last attribute that is blank."""
    labels = np.arange(count) % 3
    inputs = np.eye(4)[labels] + np.random.default_rng(seed).normal(0, 0.3, (count, 4))
    return inputs * [1, 1, 1, 0], labels


TRAINING, TESTS = blobs(150, 0), blobs(900, 1)


def centroids(x, y, seed):
    means = np.array([x[y == label].mean(axis=0) for label in range(y.max() + 1)])
    return lambda rows: -((rows[:, None] - means) ** 2).sum(axis=2)


def drops_last_attribute(x, y, seed):
    model = centroids(x[:, :-1], y, seed)
    return lambda rows: model(rows[:, :-1])


def needs_much_data(x, y, seed):
    return centroids(x, y if len(y) > 50 else y[::-1], seed)


def is_brittle(x, y, seed):
    model = centroids(x, y, seed)
    return lambda rows: model(rows) * np.where(rows[:, 3:] > 0, -1, 1)


def analysed(variant, **options):
    options = {"runs": 10, "relations": [], "curve": []} | options
    return analyse_training(centroids, {"v": variant}, TRAINING, TESTS, **options).variants["v"]


def test_a_relation_catches_a_bug_that_accuracy_misses():
    assert analysed(drops_last_attribute).status == "equivalent"
    caught = analysed(drops_last_attribute, relations=list(RELATIONS), runs=20)
    assert caught.comparisons[0].p == 1
    assert (caught.status, caught.separated_by) == ("stubborn", ("permuted attributes",))


def test_the_same_learner_is_equivalent_under_every_check():
    same = analysed(centroids, relations=list(RELATIONS), curve=[0.2], radius=0.1)
    assert same.status == "equivalent"
    assert len(same.comparisons) == 1 + 11 + 1 + 1


def test_a_killed_variant_is_spared_the_other_checks():
    killed = analysed(lambda x, y, seed: centroids(x, y[::-1], seed), curve=[0.2])
    assert (killed.status, len(killed.comparisons)) == ("killed", 1)


@pytest.mark.parametrize(
    ("variant", "options", "check"),
    [
        (needs_much_data, {"curve": [0.2, 0.8]}, "accuracy with 20% of the data"),
        (is_brittle, {"radius": 0.01}, "robustness"),
        (is_brittle, {"shifted": {"raised": (TESTS[0] + 1, TESTS[1])}}, "accuracy on raised"),
    ],
)
def test_each_kind_of_check_can_separate(variant, options, check):
    assert analysed(variant, **options).separated_by == (check,)


def test_robustness_on_a_line():
    data = Labelled(np.array([[0.0], [2]]), np.array([0, 1]))
    tests = Labelled(np.array([[0.5], [0.8], [1.2], [3], [0]]), np.array([0, 0, 1, 1, 1]))
    assert Run(centroids, "", data, 1, 0).robustness(tests, 0.3) == 2 / 5


@pytest.mark.parametrize("name", RELATIONS)
def test_every_relation_changes_the_case_and_holds_for_the_nearest_neighbour(name):
    def nearest(case):
        return case.labels[((case.probes[:, None] - case.inputs) ** 2).sum(axis=2).argmin(axis=1)]

    source = Case(*TRAINING, *TESTS)
    source = source._replace(expected=nearest(source))
    case = RELATIONS[name](source, np.random.default_rng(3))
    assert not (np.array_equal(case.inputs, TRAINING[0]) and (case.labels == TRAINING[1]).all())
    assert (nearest(case) == case.expected).all()
    assert np.unique(case.labels).tolist() == list(range(case.classes))


def test_a_scikit_learn_estimator_serves_as_a_model():
    tree = pytest.importorskip("sklearn.tree").DecisionTreeClassifier
    stump = analysed(lambda x, y, seed: tree(max_depth=1, random_state=seed).fit(x, y))
    assert stump.status == "killed"


def test_one_class_has_a_defined_result():
    data = np.eye(3), [0, 0, 0]
    result = analyse_training(centroids_labels, {"v": centroids_labels}, data, data, runs=2)
    assert json.loads(json.dumps(result.to_json()))["variants"]["v"]["status"] == "equivalent"


def centroids_labels(x, y, seed):
    return lambda rows: centroids(x, y, seed)(rows).argmax(axis=1)


def test_the_originals_own_error_names_the_check():
    with pytest.raises(ZeroDivisionError, match="scoring the original on the check 'accuracy'"):
        analyse_training(lambda x, y, seed: 1 / 0, {"v": centroids}, TRAINING, TESTS)


@pytest.mark.parametrize(
    ("variant", "cause"),
    [
        (lambda x, y, seed: 1 / 0, "ZeroDivisionError"),
        (lambda x, y, seed: None, "must return a function"),
        (lambda x, y, seed: lambda rows: [0], "predictions of v must be one class number"),
    ],
)
def test_a_variant_that_fails_is_fatal_and_the_next_is_still_judged(variant, cause):
    variants = {"v": variant, "same": centroids}
    found = analyse_training(centroids, variants, TRAINING, TESTS, relations=[], runs=10)
    assert [v.status for v in found.variants.values()] == ["fatal", "equivalent"]
    assert cause in found.causes["v"]


@pytest.mark.parametrize(
    ("variant", "options", "message"),
    [
        (centroids, {"runs": 1}, "number of runs"),
        (centroids, {"relations": ["x"]}, "no relation 'x'"),
        (centroids, {"curve": [0]}, "share of the training data"),
        (centroids, {"shifted": {"s": ([[1, 2]], [0])}}, "'s' inputs have 2 values"),
        (centroids, {"shifted": {"s": ([[0] * 4], [3])}}, "label 3, but the classes .* 0 to 2"),
    ],
)
def test_refusals(variant, options, message):
    with pytest.raises(InputError, match=message):
        analysed(variant, **options)
