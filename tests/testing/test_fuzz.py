import json
from collections import Counter
from itertools import count, islice
from pathlib import Path

import numpy as np
import pytest

from benchmarks.planted import RUNTIME_FAULTS, convolutional_model, dense_model, lstm_model, parsed
from reludiff import InputError
from reludiff.testing.compare import difftest
from reludiff.testing.fuzz import fuzz
from reludiff.testing.fuzz.search import (
    MOST_NEW_NODES,
    POOL_SIZE,
    Member,
    Search,
    collapsed,
    fitness,
    traits,
)
from reludiff.testing.mutate import OPERATORS, Mutant
from tests.stored_json import lost_fields
from tests.testing.faulty import FRAGILE, WRONG


@pytest.fixture
def pair(runtime):
    return [runtime("reference"), runtime(WRONG)]


def search(operators="ab", guided=True):
    return Search(Member(dense_model(), 1.0), operators, np.random.default_rng(0), guided)


@pytest.mark.parametrize("build", [dense_model, convolutional_model, lstm_model])
def test_a_planted_fault_is_found_shrunk_merged_and_saved(build, pair, tmp_path):
    model = build()
    size = {dense_model: 6, convolutional_model: 36, lstm_model: 15}[build]
    x = np.random.default_rng(0).uniform(-1, 1, (2, size))
    campaign = fuzz(model, x, runtimes=pair, mutants=12, operators=["ARep", "LA"], out=tmp_path)
    listed = json.loads((tmp_path / "bugs.json").read_text())
    assert listed == campaign.to_json()
    places = [[node["operator"] for node in bug["nodes"]] for bug in listed["bugs"]]
    assert places
    planted = [["Pad", "MaxPool"], *([operator] for operator in RUNTIME_FAULTS)]
    assert all(place in planted for place in places)
    assert len({place[0] for place in places}) == len(places)
    for bug in listed["bugs"]:
        assert bug["history"]
        replay = difftest(
            tmp_path / bug["model"], None, np.load(tmp_path / bug["input"]), runtimes=pair
        )
        assert [(f.kind, f.runtime) for f in replay.findings] == [(bug["kind"], bug["runtime"])]
    with pytest.raises(InputError, match="earlier run"):
        fuzz(model, runtimes=pair, out=tmp_path)


def test_the_bug_list_keeps_the_fields_of_version_1(pair, tmp_path):
    sample = json.loads(Path(__file__).with_name("bugs_v1.json").read_text())
    fuzz(dense_model(), runtimes=pair, mutants=12, operators=["ARep", "LA"], out=tmp_path)
    listed = json.loads((tmp_path / "bugs.json").read_text())
    assert listed["schema"] == sample["schema"]
    assert lost_fields(sample, listed) == []


def test_the_seed_decides_the_run(pair):
    def story(seed):
        campaign = fuzz(dense_model(), runtimes=pair, mutants=10, seed=seed)
        return campaign.operators, [(bug.history, bug.count) for bug in campaign.bugs]

    assert story(1) == story(1) != story(2)


def test_sound_runtimes_give_no_bug(pair):
    campaign = fuzz(dense_model(), runtimes=pair, mutants=10, operators=["GF", "NAI", "LC", "LS"])
    assert (campaign.mutants, campaign.compared, campaign.bugs) == (10, 10, ())


def test_a_crash_is_a_bug_and_the_run_goes_on(runtime):
    text = "g (float[1, 2] x) => (float[1, 2] y) { a = Tanh(x) y = MatMul(a, w) }"
    runtimes = [runtime("reference"), runtime(FRAGILE)]
    campaign = fuzz(
        parsed(text, w=(2, 2)), [[99, 0]], runtimes=runtimes, mutants=2, operators=["ARem"]
    )
    ((bug,), mutants) = campaign.bugs, campaign.mutants
    assert (bug.finding.kind, bug.finding.nodes[0].operator, mutants) == ("crash", "Tanh", 2)


def test_what_the_builtin_runtime_cannot_read_is_no_bug(runtime):
    text = "g (float[1, 2] x) => (float[1, 2] y) { a = Tan(x) y = MatMul(a, w) }"
    runtimes = [runtime("builtin"), runtime("reference")]
    campaign = fuzz(parsed(text, w=(2, 2)), runtimes=runtimes, mutants=3, operators=["GF"])
    assert (campaign.bugs, campaign.mutants, campaign.compared) == ((), 3, 0)


def test_a_runtime_that_refuses_the_original_is_reported_once(pair, runtime):
    text = "g (float[1, 2] x) => (float[1, 2] y) { a = Sin(x) y = MatMul(a, w) }"
    runtimes = [*pair, runtime(FRAGILE)]
    (bug,) = fuzz(parsed(text, w=(2, 2)), runtimes=runtimes, mutants=3, operators=["GF"]).bugs
    assert (bug.finding.kind, bug.mutant, bug.count) == ("error", 0, 1)


def test_ctrl_c_and_the_clock_end_a_run_and_keep_its_results(pair, tmp_path):
    def interrupt(so_far):
        if so_far.mutants == 3:
            raise KeyboardInterrupt

    campaign = fuzz(dense_model(), runtimes=pair, progress=interrupt, out=tmp_path)
    assert (campaign.interrupted, campaign.mutants) == (True, 3)
    assert json.loads((tmp_path / "bugs.json").read_text())["interrupted"]
    assert fuzz(dense_model(), runtimes=pair, seconds=1e-9).mutants == 0


def test_a_model_that_no_operator_fits_ends_with_a_note(pair):
    model = parsed("g (float[2] x) => (float[2] y) { y = Relu(x) }")
    assert "No operator" in fuzz(model, runtimes=pair, operators=["GF"], mutants=5).notes[0]


def test_roulette_prefers_parents_that_were_drawn_less():
    lemon, drawn = search(), Counter()
    lemon.pool.append(Member(None, 2.0))
    for _ in range(2000):
        lemon.pool[0].draws, lemon.pool[1].draws = 3, 0
        drawn[lemon.parent().fitness] += 1
    assert drawn[2.0] / 2000 == pytest.approx(1 / (1 + 1 / 4), abs=0.03)


@pytest.mark.parametrize(("guided", "least", "most"), [(True, 1.25, 2.6), (False, 0.8, 1.25)])
def test_operators_that_raised_the_fitness_are_drawn_more(guided, least, most):
    lemon, drawn = search("abcdefghijkl", guided), Counter()
    for _ in range(6000):
        lemon.gains = Counter({name: 12 - rank for rank, name in enumerate("abcdefghijkl")})
        lemon.uses = Counter(dict.fromkeys("abcdefghijkl", 20))
        drawn[lemon.operator()] += 1
    assert least < (drawn["a"] + drawn["b"]) / (drawn["k"] + drawn["l"]) < most


def offer(lemon, model, fitness, shows_a_bug=False):
    lemon.offer(Mutant(model, "a", ""), Member(model, fitness, (), shows_a_bug), lemon.pool[0])
    return len(lemon.pool), lemon.gains["a"]


def test_only_a_fitter_or_newer_child_joins_the_pool_which_is_limited():
    lemon, same = search(), dense_model()
    first = lemon.pool[0]
    assert offer(lemon, same, 1.0) == (1, 0)
    assert offer(lemon, same, 2.0, shows_a_bug=True) == (1, 0)
    assert offer(lemon, lstm_model(), 0.0) == (2, 1)
    assert offer(lemon, lstm_model(), 0.0) == (2, 1)
    for _ in range(99):
        offer(lemon, same, 2.0)
    assert (len(lemon.pool), lemon.gains["a"], lemon.pool[0]) == (POOL_SIZE, 100, first)


def test_a_large_child_stays_out_of_the_pool():
    large = dense_model()
    large.graph.node.extend([large.graph.node[1]] * (MOST_NEW_NODES + 1))
    assert offer(search(guided=False), large, 2.0)[0] == 1


def test_guidance_reaches_more_traits_with_as_many_mutants():
    def reached(guided):
        lemon, seen = search(tuple(OPERATORS), guided), set()
        for parent, mutant in islice(filter(None, (lemon.draw() for _ in count())), 12):
            lemon.offer(mutant, Member(mutant.model, 1.0), parent)
            seen |= traits(mutant.model)
        return len(seen - traits(dense_model()))

    assert reached(True) > reached(False)


def test_fitness_sums_over_inputs_and_pairs():
    a, b = np.array([[0.9, 0.1]] * 2), np.array([[0.6, 0.4]] * 2)
    assert fitness([a, a, b], np.array([0, 0])) == pytest.approx(2 * 2 * 0.6)
    assert fitness([a, a, b], None) == pytest.approx(2 * 2 * 0.3)
    assert collapsed([a, b], np.array([0, 1]))
    assert not collapsed([a, np.eye(2)], np.array([0, 1]))
