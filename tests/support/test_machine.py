"""Limits are read from a made-up /proc and /sys, laid out as containers have them."""

import resource
import subprocess
import sys

import pytest

from reludiff.engine.problem import make_settings
from reludiff.support import machine

MIB = 1 << 20

V2 = "30 20 0:26 {root} {sys} rw,nosuid shared:4 - cgroup2 cgroup2 rw"
V1 = (
    "31 20 0:27 {root} {sys}/memory rw - cgroup cgroup rw,memory\n"
    "32 20 0:28 {root} {sys}/cpu rw - cgroup cgroup rw,cpu,cpuacct"
)
V1_GROUPS = "4:memory:/docker/1\n3:cpuset:/\n2:cpu,cpuacct:/docker/1\n0::/"


@pytest.fixture
def container(tmp_path, monkeypatch):
    """A process of 100 MiB on a machine with 64 cores."""

    def build(mounts, root, groups, files):
        pages = 100 * MIB // resource.getpagesize()
        texts = {f"sys/{name}": text for name, text in files.items()} | {
            "mountinfo": mounts.format(root=root, sys=tmp_path / "sys"),
            "cgroup": groups,
            "statm": f"{pages} {pages} 0 0 0 0 0",
        }
        for name, text in texts.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.setattr(machine, "_PROCESS", str(tmp_path))
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    return build


def v1_files(folder, memory, quota):
    return {
        f"memory/{folder}memory.limit_in_bytes": memory,
        f"cpu/{folder}cpu.cfs_quota_us": quota,
        f"cpu/{folder}cpu.cfs_period_us": 100000,
    }


@pytest.mark.parametrize(
    "layout",
    [
        (V2, "/", "0::/", {"memory.max": 500 * MIB, "cpu.max": "250000 100000"}),
        (
            V2,
            "/",
            "0::/job/step",
            {"job/memory.max": 500 * MIB, "job/step/memory.max": "max"}
            | {"job/cpu.max": "max 100000", "job/step/cpu.max": "150000 50000"}
            | {"other/memory.max": MIB},
        ),
        (V1, "/docker/1", V1_GROUPS, v1_files("", 500 * MIB, 300000)),
        (
            V1,
            "/",
            V1_GROUPS,
            v1_files("", 2**63 - 4096, -1) | v1_files("docker/1/", 500 * MIB, 300000),
        ),
    ],
    ids=["v2 container", "v2 job", "v1 container", "v1 host"],
)
def test_the_settings_fit_the_container(container, layout):
    container(*layout)
    settings = make_settings({})
    assert (settings.threads, settings.memory_limit) == (3, 300 * MIB)
    assert settings.frontier_bytes == 75 * MIB
    assert make_settings({"threads": 8}).threads == 8


def test_with_no_such_files_the_machine_is_the_limit(container):
    assert machine.usable_cores() == 64
    assert machine.memory_allowance() > 500 * MIB


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce it")
def test_a_limit_on_addresses_counts():
    script = (
        "import resource; resource.setrlimit(resource.RLIMIT_AS, (1 << 28, 1 << 28))\n"
        f"import runpy; print(runpy.run_path({machine.__file__!r})['memory_allowance']())"
    )
    allowance = int(subprocess.check_output([sys.executable, "-c", script]))
    assert 100 * MIB < allowance < 192 * MIB
