"""Huge engines with right checksums, each full of one kind of record. Most are sound but for their end."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable

from reading_cost import frame_of_zeros

PLAN_BYTES = 250 << 20
MOST_ITEMS, MOST_OPS, MOST_KERNELS, MOST_ROUTES, MOST_TARGETS = 65536, 4096, 8192, 1024, 64

_xxh64 = ctypes.CDLL("libxxhash.so.0").XXH64
_xxh64.restype = ctypes.c_uint64


def checksum(data: bytes) -> bytes:
    return struct.pack("<Q", _xxh64(data, ctypes.c_size_t(len(data)), ctypes.c_uint64(0)))


def field(tag: int, value: bytes | int = b"") -> bytes:
    data = struct.pack("<Q", value).rstrip(b"\0") if isinstance(value, int) else value
    return struct.pack("<HI", tag, len(data)) + data


def engine(targets: bytes, cpu: bytes) -> bytes:
    parts = (b"PLAN", field(1) + targets + field(3, cpu)), (b"BLOB", frame_of_zeros(1 << 17))
    sections = (kind + struct.pack("<I", len(payload)) + payload for kind, payload in parts)
    body = b"".join(checksum(section) + section for section in sections)
    header = b"\x89SMF\r\n\x1a\n" + struct.pack("<IIQ", 1, len(parts), 32 + len(body))
    return header + checksum(header) + body


def route(launches: bytes = b"") -> bytes:
    return field(68, field(1) + field(3, 1) + field(5) + (launches or field(11)))


def op(number: int, lists: bytes) -> bytes:
    """A quantize of one f32 value to fp8."""
    numbers = field(2, 7) + field(3, 1) + field(4, 1) + field(5, 4) + field(16, 1) + field(64, 1)
    return field(7, field(1, b"%d" % number) + numbers + lists)


def kernel(number: int, defines: bytes = b"", more: bytes = b"") -> bytes:
    return field(8, field(1, b"%d" % number) + field(2) + defines + field(5, 1) + field(11) + more)


def filled(item: Callable[[int], bytes], most: int) -> list[bytes]:
    """Each target's run of such items: as many as the plan has room for."""
    count = PLAN_BYTES // len(item(most))
    run = b"".join(map(item, range(min(count, most))))
    return [run] * min(max(count // most, 1), MOST_TARGETS)


def targets_of(runs: list[bytes]) -> bytes:
    return b"".join(field(2, field(1, 10 + i) + run) for i, run in enumerate(runs))


ROUTELESS = op(0, b"")
# Its form is wrong, in a list that no rule of meaning looks into.
REASONLESS = op(0, field(68, field(1) + field(3, 1) + field(5)) + field(69, field(1)))
REJECTIONS = field(1) + field(2)
MAP = field(1, 1) + field(2, 1) + field(5, b"x") + field(16, b"1") + field(48, b"1")


def of_ops(lists: bytes, cpu: bytes = ROUTELESS) -> bytes:
    return engine(targets_of([run + kernel(0) for run in filled(lambda i: op(i, lists), MOST_OPS)]), cpu)


def of_kernels(defines: bytes = b"", more: bytes = b"") -> bytes:
    return engine(targets_of(filled(lambda i: kernel(i, defines, more), MOST_KERNELS)), ROUTELESS)


def launches(arguments: bytes) -> bytes:
    return route(field(11, arguments) * 4) * MOST_ROUTES


NO_ROUTE = "it has no route"
# The maker of each, and what its refusal must say.
DAMAGED: dict[str, tuple[Callable[[], bytes], str]] = {
    "Empty routes": (lambda: of_ops(field(68, field(1) + field(5)) * MOST_ROUTES), "max_rows is 0"),
    "Sound routes": (lambda: of_ops(route() * MOST_ROUTES), NO_ROUTE),
    "Operations": (lambda: of_ops(route()), NO_ROUTE),
    "Arguments": (lambda: of_ops(launches(field(7, field(1, b"1")) * 48)), NO_ROUTE),
    "Tensor maps": (lambda: of_ops(launches(field(7, field(2, MAP)) * 6)), NO_ROUTE),
    "Rejections": (
        lambda: of_ops(route() + field(69, REJECTIONS) * MOST_ITEMS, REASONLESS),
        "reason is missing",
    ),
    "Kernels": (of_kernels, NO_ROUTE),
    "Defines": (lambda: of_kernels(defines=field(3) * MOST_ITEMS), NO_ROUTE),
    "Parameters": (lambda: of_kernels(more=field(35) * MOST_ITEMS), NO_ROUTE),
    "Warnings": (lambda: engine(targets_of([field(9) * MOST_ITEMS] * MOST_TARGETS), ROUTELESS), NO_ROUTE),
    "One text": (lambda: engine(targets_of([field(2, b"x" * PLAN_BYTES)]), REASONLESS), "reason is missing"),
}
