"""Refuse work that cannot fit in the memory that this process may use."""

import mmap
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

_PROCESS = Path("/proc/self")
#: The file that holds a control group's limit, by the type of its file system: versions 1 and 2.
_LIMIT_FILES = {"cgroup": "memory.limit_in_bytes", "cgroup2": "memory.max"}
#: Filling this many bytes takes some milliseconds, far longer than reading the limits. Less is not
#: worth the look: importing scikit-learn takes several times as much.
_NEGLIGIBLE = 2**24


class _TooLargeError(MemoryError, ValueError):
    """Both kinds: the machine is short of memory, and the cure is a smaller input."""


def check_fits_in_memory(what: str, n_bytes: float, cure: str, *, held: float = 0) -> None:
    """Refuse a result that cannot fit, before any work. ``held`` of its bytes exist already."""
    if n_bytes <= _NEGLIGIBLE:
        return
    for limit, used, owner in _limits():
        room = limit - max(used - held, 0)
        if n_bytes > room:
            left = f", of which {_size(max(room, 0))} is left" if used else ""
            raise _TooLargeError(
                f"{what} would need {_size(n_bytes)}, and {owner.format(_size(limit))}{left}. "
                f"{cure}"
            )


def memory_left() -> float:
    """The bytes that the tightest limit still allows this process."""
    return min((limit - used for limit, used, _ in _limits()), default=float("inf"))


def _size(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:.0f} MB"


def _limits() -> Iterator[tuple[int, int, str]]:
    """Each limit in bytes, how much of it this process has used, and the words for it."""
    if sys.platform == "win32":  # Windows does not overcommit: the allocation itself fails.
        return
    import resource

    yield mmap.PAGESIZE * os.sysconf("SC_PHYS_PAGES"), 0, "this machine has {} of memory"
    mapped, resident, from_files, _, _, data = (
        mmap.PAGESIZE * int(pages) for pages in _read(_PROCESS / "statm").split()[:6] or ["0"] * 6
    )
    for kind, used, name in [
        (resource.RLIMIT_AS, mapped, "address space (ulimit -v)"),
        (resource.RLIMIT_DATA, data, "data (ulimit -d)"),
    ]:
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            yield limit, used, f"this process is limited to {{}} of {name}"
    for file in _limit_files(_PROCESS):
        if (text := _read(file).strip()).isdecimal():
            # The group's own count of its use includes cached files, which give way when needed.
            yield int(text), resident - from_files, "this container is limited to {} of memory"


@cache
def _limit_files(process: Path) -> list[Path]:
    """Those of the process's control groups and of the groups above, whose limits bind it too."""
    groups = {}
    for line in _read(process / "cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = PurePosixPath(group)
    files = []
    for line in _read(process / "mountinfo").splitlines():
        mount, _, system = line.partition(" - ")
        if (kind := system.partition(" ")[0]) in groups:
            # A container's mount shows only the groups under its root.
            root, place = (field.replace(r"\040", " ") for field in mount.split()[3:5])
            with suppress(ValueError):
                own = groups[kind].relative_to(root)
                files += [Path(place, level, _LIMIT_FILES[kind]) for level in [own, *own.parents]]
    return list(filter(os.path.exists, files))


def _read(file: Path) -> str:
    """The file's text, or none: only Linux has these files, and a sandbox may hide them."""
    try:
        return os.fsdecode(file.read_bytes())
    except OSError:
        return ""
