"""What input-cost and engine-cost share: measuring a run of the program, and inputs too large to read."""

from __future__ import annotations

import os
import struct
import subprocess
import tempfile
from pathlib import Path
from typing import IO, NamedTuple

RUNS = 3


class Cost(NamedTuple):
    seconds: float  # CPU time, since other work on the machine stretches the wall's
    megabytes: float
    status: int
    message: str


def measure(smforge: Path, arguments: list[str], stdin: IO[bytes] | None = None) -> Cost:
    """Leaves a file in the current folder."""
    # A child of this process would inherit its peak memory; a child of GNU time does not.
    command = ["/usr/bin/time", "--quiet", "--format=%M", "--output=peak", str(smforge), *arguments]
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(command, stdin=stdin, stdout=subprocess.DEVNULL, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        log.seek(0)
        megabytes = int(Path("peak").read_text()) * 1024 / 1e6
        return Cost(usage.ru_utime + usage.ru_stime, megabytes, os.waitstatus_to_exitcode(status), log.read())


def best_cost(smforge: Path, arguments: list[str], is_quick: bool = False) -> Cost:
    return min(measure(smforge, arguments) for _ in range(1 if is_quick else RUNS))


def sparse_file(name: str, size: int) -> str:
    with Path(name).open("wb") as file:
        file.truncate(size)
    return name


def frame_header(size: int) -> bytes:
    """Of a zstd frame that unpacks to this size."""
    return struct.pack("<IBI", 0xFD2FB528, 0xA0, size)


def frame_of_zeros(size: int) -> bytes:
    """A zstd frame in which every four bytes unpack to 128 KiB."""
    block = 1 << 17
    runs = ((block << 3 | 2 | (at + block == size)).to_bytes(4, "little") for at in range(0, size, block))
    return frame_header(size) + b"".join(runs)
