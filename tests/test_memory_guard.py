"""The guard heeds every limit on this process's memory."""

import mmap
import subprocess
import sys
import tracemalloc

import pytest

from kernelrules import KernelLogisticRegression
from kernelrules._data import memory_guard as _memory_guard
from kernelrules._data.memory_guard import check_fits_in_memory

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these limits are Linux's")

UNDER_A_LIMIT = """
import mmap, resource, sys, numpy as np, kernelrules

def refusal(work):
    try:
        work()
    except ValueError as error:
        return str(error)

X = np.random.default_rng(0).normal(size=(30_000, 2))
for kind, field in [(resource.RLIMIT_AS, 0), (resource.RLIMIT_DATA, 5)]:
    used = int(open("/proc/self/statm").read().split()[field]) * mmap.PAGESIZE
    before = resource.getrlimit(kind)
    resource.setrlimit(kind, (used + 2 * 10**9, before[1]))
    assert "need 7.2 GB" in refusal(lambda: kernelrules.gram(X))
    assert "ulimit" in refusal(lambda: kernelrules.LandmarkSVC(landmarks=12000).fit(X, X[:, 0] > 0))
    with mmap.mmap(-1, 18 * 10**8, flags=mmap.MAP_PRIVATE):
        assert "need 288 MB" in refusal(lambda: kernelrules.gram(X[:6000]))
    assert kernelrules.gram(X[:6000], X[:1000], n_jobs=1).shape == (6000, 1000)
    resource.setrlimit(kind, before)
"""


def test_limits_on_the_address_space_count_what_is_mapped():
    done = subprocess.run([sys.executable, "-c", UNDER_A_LIMIT], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.fixture
def container(tmp_path, monkeypatch):
    """Lays out the files of a process that has 100 MB of its own, and 50 MB of mapped files."""

    def make(version, group, root, limits):
        mount, name = tmp_path / "a mount", {1: "memory.limit_in_bytes", 2: "memory.max"}[version]
        for folder, limit in limits.items():
            (mount / folder).mkdir(parents=True, exist_ok=True)
            (mount / folder / name).write_text(f"{limit}\n")
        system = {1: "cgroup cgroup rw,memory", 2: "cgroup2 cgroup2 rw"}[version]
        place = str(mount).replace(" ", r"\040")
        (tmp_path / "mountinfo").write_text(
            f"1 0 8:1 / / rw - ext4 /dev/sda1 rw\n2 1 0:3 {root} {place} rw shared:4 - {system}\n"
        )
        lines = {1: f"5:cpu:/other\n4:memory:{group}\n0::/\n", 2: f"0::{group}\n"}[version]
        (tmp_path / "cgroup").write_text(lines)
        pages = [n * 10**6 // mmap.PAGESIZE for n in (900, 150, 50, 0, 0, 500, 0)]
        (tmp_path / "statm").write_text(" ".join(map(str, pages)))

    monkeypatch.setattr(_memory_guard, "_PROCESS", tmp_path)
    return make


@pytest.mark.parametrize(("version", "none"), [(1, 2**63 - 4096), (2, "max")])
@pytest.mark.parametrize(
    ("group", "root", "limited", "free"),
    [
        ("/", "/", ".", "child"),
        ("/docker/abc", "/docker/abc", ".", "child"),
        ("/jobs/7/step", "/", "jobs/7/step", "jobs"),
        ("/jobs/7/step", "/", "jobs/7", "jobs/7/step"),
    ],
)
def test_a_containers_limit(container, version, none, group, root, limited, free):
    container(version, group, root, {limited: 500 * 10**6, free: none, "neighbour": 10**6})
    check_fits_in_memory("It", 390e6, "")
    with pytest.raises(ValueError, match="410 MB, and this container .* 500 MB .* 400 MB is left"):
        check_fits_in_memory("It", 410e6, "")
    check_fits_in_memory("It", 410e6, "", held=20e6)


def test_a_group_that_is_not_ours_or_files_that_are_missing(container, tmp_path):
    container(1, "/elsewhere", "/docker/abc", {".": 10**6})
    (tmp_path / "statm").unlink()
    check_fits_in_memory("It", 1e8, "")
    with pytest.raises(ValueError, match="this machine has"):
        check_fits_in_memory("It", 1e18, "")


def test_a_small_result_reads_no_limit(monkeypatch):
    looks = []
    monkeypatch.setattr(_memory_guard, "_limits", lambda: looks.append(1) or [])
    for n_bytes in 1e6, 1e8:
        check_fits_in_memory("It", n_bytes, "")
    assert looks == [1]


def test_landmark_features_are_kept_only_where_a_limit_leaves_room(container, rng):
    X = rng.normal(size=(40_000, 2))
    model = KernelLogisticRegression(landmarks=100, sigma=0.3, tol=0.5, n_jobs=1, random_state=0)
    features, peaks = 8 * len(X) * 100, []
    for room in features, 3 * features:
        container(2, "/", "/", {".": 10**8 + room})
        tracemalloc.start()
        model.fit(X, X[:, 0] > 0)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[0] < features < peaks[1]
