"""Searches and batches on a real scheduler and workers, all on 127.0.0.1."""

import json
import socket
import time
from pathlib import Path

import pytest

import reludiff
from reludiff.certificate import check
from reludiff.engine.search.checkpoint_file import read_checkpoint
from tests.engine.long_runs import (
    ENDLESS,
    FALSE,
    FILES,
    REGION,
    SLOW,
    TRUE,
    A,
    B,
    interrupt_after,
    leaves,
    tile,
)
from tests.engine.problems import at_least, bound, cube, verify
from tests.limits import HANG
from tests.shared_data import NNETS
from tests.toy_files import write_box

pytest.importorskip("distributed")

from distributed import Event

from benchmarks.loopback import kill, loopback_cluster
from reludiff.engine.search import cluster as driver
from reludiff.engine.search.dask_connection import roll_call

TASK = "import reludiff.engine.search.task as task, reludiff.engine.search.local as search"


@pytest.fixture(scope="module")
def cluster():
    with loopback_cluster(2) as running:
        yield running


@pytest.fixture
def on_workers(cluster):
    """Run a statement in the first few workers, and undo such changes after the test."""

    def run(statement, count=2):
        workers = sorted(cluster.client.nthreads())[:count]
        cluster.client.run(exec, f"import reludiff; {TASK}; {statement}", {}, workers=workers)

    yield run
    run(f"reludiff.__version__ = {reludiff.__version__!r}; task.local_search = search.local_search")


@pytest.fixture
def pause(cluster):
    """Give some workers too little memory, so that Dask pauses them, and the others enough."""

    def limit(dask_worker, workers):
        manager = dask_worker.memory_manager
        manager.memory_spill_fraction = False
        manager.memory_pause_fraction = 1e-9 if dask_worker.address in workers else 0.99

    def pause(workers):
        cluster.client.run(lambda dask_worker: limit(dask_worker, workers))
        deadline = time.monotonic() + HANG
        while cluster.client.sync(roll_call, cluster.client)[1] != set(workers):
            assert time.monotonic() < deadline
            time.sleep(0.02)

    yield pause
    pause([])


@pytest.fixture
def shorten_tasks(override, monkeypatch):
    """Cut a search into many tasks, however fast the machine is."""

    def shorten():
        override(most_nodes=100)
        for name in ("SHORT_TASK", "LONG_TASK"):
            monkeypatch.setattr(driver, name, driver.Budget(0.01, 1))

    return shorten


def tasks_done(cluster):
    assert_falls_idle(cluster)  # or a task that an earlier search abandoned is counted late
    return cluster.client.run(lambda dask_worker: dask_worker.state.executed_count)


def assert_falls_idle(cluster):
    deadline = time.monotonic() + HANG
    while any(cluster.client.run(lambda dask_worker: len(dask_worker.state.tasks)).values()):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def assert_proves_every_box(folder, epsilon, **options):
    files = {"checkpoint": folder / "saved", "certificate": folder / "proof"}
    assert verify(A, B, REGION, epsilon, **files, **options).verdict == "verified"
    assert tile(leaves(read_checkpoint(folder / "saved").state.proof))


def test_the_checker_confirms_a_proof_from_a_cluster(cluster, tmp_path):
    verify(A, B, REGION, 2 * TRUE, scheduler=cluster.client, certificate=tmp_path / "proof")
    assert check(tmp_path / "proof", A, B).verdict == "verified"


def test_a_proof_goes_from_one_machine_to_a_cluster_and_back(cluster, cut_short, tmp_path):
    files = {"checkpoint": tmp_path / "saved", "certificate": tmp_path / "proof"}
    first = cut_short(verify, A, B, REGION, SLOW, **files)
    before, stop = tasks_done(cluster), interrupt_after(first.nodes)
    second = verify(A, B, REGION, SLOW, scheduler=cluster.client, progress=stop, **files)
    assert read_checkpoint(files["checkpoint"]).state.nodes == second.nodes > first.nodes
    assert_proves_every_box(tmp_path, SLOW)
    assert sum(tasks_done(cluster).values()) > sum(before.values())


def test_the_command_finds_a_counterexample_through_an_address(cluster, cli, tmp_path):
    box = write_box(tmp_path / "box.json", [-1] * 5, [1] * 5)
    run = cli("verify", "--box", box, *FILES, FALSE, "--scheduler", cluster.address, "--json")
    x = [run.json()["counterexample"]["input"]]
    assert run.code == 1
    assert abs(B(x) - A(x)).max() >= FALSE


def test_bound_agrees_with_one_machine_and_uses_every_worker(cluster, shorten_tasks):
    here, before = bound(A, B, cube(5, 0.2), 0.3), tasks_done(cluster)
    shorten_tasks()
    there = bound(A, B, cube(5, 0.2), 0.3, scheduler=cluster.client)
    assert (there.verdict, there.reason) == ("bounded", None)
    assert max(here.lower_bound, there.lower_bound) <= min(here.upper_bound, there.upper_bound)
    assert all(count > before[worker] for worker, count in tasks_done(cluster).items())


def test_workers_keep_to_the_constraints(cluster, shorten_tasks):
    region = cube(5, 0.2).where([at_least([1] * 5, 0.875)])
    here, on_the_box = bound(A, B, region, 0.3), bound(A, B, cube(5, 0.2), 0.3)
    shorten_tasks()
    there = bound(A, B, region, 0.3, scheduler=cluster.client)
    assert here.lower_bound <= there.upper_bound < on_the_box.lower_bound


def test_a_time_out_abandons_tasks_that_would_never_end(cluster, monkeypatch):
    monkeypatch.setattr(driver, "SHORT_TASK", driver.Budget(1e9, 1))
    result = verify(A, B, REGION, ENDLESS, scheduler=cluster.client, timeout=1)
    assert (result.verdict, result.reason, result.upper_bound) == ("unknown", "timeout", None)
    assert_falls_idle(cluster)


def test_a_failing_worker_loses_no_box(cluster, on_workers, tmp_path):
    on_workers("task.local_search = lambda *_: 1 / 0", count=1)
    assert_proves_every_box(tmp_path, TRUE, scheduler=cluster.client)


def test_the_cause_is_given_when_every_worker_fails(cluster, on_workers):
    on_workers("task.local_search = lambda *_: 1 / 0")
    with pytest.raises(reludiff.InputError, match=r"every worker.*ZeroDivisionError"):
        verify(A, B, REGION, TRUE, scheduler=cluster.client)
    on_workers("task.local_search = lambda *_: exec('raise MemoryError')")
    assert verify(A, B, REGION, TRUE, scheduler=cluster.client).reason == "memory"


def test_another_version_is_refused(cluster, on_workers, toys):
    on_workers("reludiff.__version__ = '0.0.1'")
    Path("list.csv").write_text("a,b,box,epsilon\na.nnet,b.nnet,box.json,1")
    with pytest.raises(reludiff.InputError, match=r"has reludiff 0\.0\.1, and this machine"):
        verify(A, B, REGION, TRUE, scheduler=cluster.client)
    with pytest.raises(reludiff.InputError, match=r"has reludiff 0\.0\.1, and this machine"):
        reludiff.batch("list.csv", "out.jsonl", scheduler=cluster.client)


def test_a_worker_that_changes_its_version_after_the_greeting_is_refused(cluster, on_workers):
    def change(progress):
        if progress.nodes:
            on_workers("reludiff.__version__ = '0.0.1'")

    with pytest.raises(reludiff.InputError, match=r"has reludiff 0\.0\.1"):
        verify(A, B, REGION, ENDLESS, scheduler=cluster.client, progress=change)


def test_a_worker_without_reludiff_is_refused_and_lives_on(cluster):
    hide = "import sys, reludiff; sys.modules.update(hidden=reludiff, reludiff=None)"
    cluster.client.run(exec, hide, {})
    try:
        with pytest.raises(reludiff.InputError, match="has no reludiff"):
            verify(A, B, REGION, TRUE, scheduler=cluster.client)
    finally:
        cluster.client.run(exec, "import sys; sys.modules['reludiff'] = sys.modules['hidden']", {})
    assert len(cluster.client.nthreads()) == 2


def test_a_batch_gives_the_same_records_and_resumes_without_the_cluster(cluster, cli, toys):
    rows = ["b.nnet,1", "missing.nnet,1", "b.nnet,0.25", "b.nnet,oops", "steep.nnet,3"]
    Path("list.csv").write_text(
        "\n".join(["a,box,b,epsilon", *(f"a.nnet,box.json,{r}" for r in rows)])
    )
    command, before = ("batch", "list.csv", "--out", "out.jsonl", "--json"), tasks_done(cluster)
    spread = cli(*command, "--scheduler", cluster.address).json()["records"]
    verdicts = [record["verdict"] for record in spread]
    assert verdicts == ["verified", "error", "falsified", "error", "verified"]
    assert sum(tasks_done(cluster).values()) == sum(before.values()) + 3
    assert cli(*command).json()["records"] == spread
    assert len(Path("out.jsonl").read_text().splitlines()) == len(rows)


def test_ctrl_c_ends_the_rows_that_a_batch_has_running(cluster, toys):
    def interrupt(record, total):
        raise KeyboardInterrupt

    write_box(Path("cube.json"), [-1] * 5, [1] * 5)
    rows = [f"{FILES[0]},{FILES[1]},cube.json,,0", "a.nnet,b.nnet,box.json,1"]
    Path("list.csv").write_text("\n".join(["a,b,box,epsilon,gap", *rows]))
    reludiff.batch("list.csv", "out.jsonl", scheduler=cluster.client, on_record=interrupt)
    assert json.loads(Path("out.jsonl").read_text())["line"] == 3
    assert_falls_idle(cluster)


def test_a_paused_worker_holds_up_no_box(cluster, pause, shorten_tasks, tmp_path):
    shorten_tasks()
    victims = [min(cluster.client.nthreads())]

    def strike(progress):
        if victims and progress.nodes:
            pause([victims.pop()])

    assert_proves_every_box(tmp_path, TRUE, scheduler=cluster.client, progress=strike, timeout=HANG)
    assert not victims


def test_what_was_dealt_to_a_worker_as_it_paused_is_recalled(cluster, pause, monkeypatch, tmp_path):
    async def out_of_date(client):
        monkeypatch.setattr(driver, "roll_call", roll_call)
        return {victim: 1}, set()

    victim = min(cluster.client.nthreads())
    pause([victim])
    monkeypatch.setattr(driver, "roll_call", out_of_date)
    assert_proves_every_box(tmp_path, TRUE, scheduler=cluster.client, timeout=HANG)


def test_a_batch_moves_the_rows_that_wait_on_a_paused_worker(cluster, pause, toys):
    """Both workers are kept busy until they have rows, and one has paused."""
    client, gate = cluster.client, Event("gate", client=cluster.client)
    workers = sorted(client.nthreads())
    busy = [client.submit(gate.wait, workers=[worker], pure=False) for worker in workers]
    rows = ["b.nnet,1", "b.nnet,0.25", "steep.nnet,3", "missing.nnet,1"]
    Path("list.csv").write_text(
        "\n".join(["a,box,b,epsilon", *(f"a.nnet,box.json,{r}" for r in rows)])
    )

    def strike(record, total):
        if record["verdict"] == "error":  # the last row, once the others are handed out
            while min(map(len, client.processing().values())) < 2:
                time.sleep(0.02)
            pause(workers[:1])
            gate.set()

    records = reludiff.batch("list.csv", "out.jsonl", scheduler=client, on_record=strike).records
    client.cancel(busy)
    assert [r["verdict"] for r in records] == ["verified", "falsified", "verified", "error"]


def test_a_batch_with_no_running_worker_stops_at_its_limit_and_resumes(cluster, pause, cli, toys):
    Path("list.csv").write_text("a,b,box,epsilon\na.nnet,b.nnet,box.json,1")
    command = ("batch", "list.csv", "--out", "out.jsonl", "--scheduler", cluster.address)
    pause(list(cluster.client.nthreads()))
    run = cli(*command, "--timeout", 0.01)
    assert (run.code, "no running worker" in run.stderr) == (2, True)
    pause([])
    assert cli(*command).code == 0


def test_a_proof_that_outgrows_its_limit_ends_the_search(cluster, monkeypatch, tmp_path):
    monkeypatch.setattr("reludiff.engine.search.recording._COLLECT_SECONDS", 0)
    monkeypatch.setattr("reludiff.certificate.storage.MAX_BYTES", 80)
    result = verify(A, B, REGION, ENDLESS, scheduler=cluster.client, certificate=tmp_path / "proof")
    assert (result.verdict, result.reason) == ("unknown", "memory")


def test_a_late_worker_finishes_what_all_the_others_were_killed_in(
    cluster, shorten_tasks, tmp_path
):
    shorten_tasks()
    old = [worker for worker in cluster.workers if worker.poll() is None]

    def replace_the_workers(progress):
        if progress.nodes and old:
            while old:
                kill(old.pop())
            cluster.add_workers(2, wait=False)

    assert_proves_every_box(tmp_path, TRUE, scheduler=cluster.client, progress=replace_the_workers)
    assert not old
    cluster.add_workers(0)


def test_with_no_workers_it_waits_and_with_no_scheduler_it_saves_and_says_so(tmp_path):
    with loopback_cluster(0) as empty:
        result = verify(A, B, REGION, TRUE, scheduler=empty.client, timeout=0.2)
        assert (result.reason, result.notes) == ("timeout", ("The cluster had no workers.",))
        (tmp_path / "list.csv").write_text(
            f"a,b,prop,epsilon\n{NNETS}/mnist.nnet,{NNETS}/mnist.nnet,400,1"
        )
        rows = reludiff.batch(
            tmp_path / "list.csv", tmp_path / "out", scheduler=empty.client, timeout=0.1
        )
        assert [(r["verdict"], r["reason"]) for r in rows.records] == [("error", "timeout")]
        options = {"checkpoint": tmp_path / "saved", "progress": lambda _: kill(empty.scheduler)}
        with pytest.raises(reludiff.InputError, match="scheduler was lost"):
            verify(A, B, REGION, TRUE, scheduler=empty.address, **options)
    assert verify(A, B, REGION, TRUE, checkpoint=tmp_path / "saved").verdict == "verified"


@pytest.mark.parametrize("scheduler", ["tcp://127.0.0.1:{}", "pigeon://127.0.0.1:{}", "", 8786])
def test_what_is_no_scheduler_is_refused(scheduler, monkeypatch):
    monkeypatch.setattr("reludiff.engine.search.dask_connection.CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        if isinstance(scheduler, str):
            scheduler = scheduler.format(deaf.getsockname()[1])
        with pytest.raises(reludiff.InputError, match="scheduler"):
            verify(A, B, REGION, TRUE, scheduler=scheduler)
