"""usage: page_reader.py ENGINE...

A reader and writer of engine files that knows only docs/engine-format.md, and takes its records from that
page's tables. It must find in each engine what `smforge inspect` reports, and write the same bytes again.
"""

import ctypes
import ctypes.util
import json
import re
import struct
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

PAGE = (Path(__file__).parents[2] / "docs/engine-format.md").read_text(encoding="utf-8")
KINDS = dict(re.findall(r"(\d+) (\w+)", re.findall(r"\| 2 \| kind \| int \| (.*)", PAGE)[0]))
MAGIC = bytes.fromhex(re.findall(r"\| 0 \| 8 \| `(.*)`", PAGE)[0])
Record = dict[str, Any]

xxhash = ctypes.CDLL(ctypes.util.find_library("xxhash"))
xxhash.XXH64.restype = ctypes.c_uint64
zstd = ctypes.CDLL(ctypes.util.find_library("zstd"))
zstd.ZSTD_getFrameContentSize.restype = ctypes.c_uint64


class Field(NamedTuple):
    name: str
    type: str
    is_list: bool


def fields_of(table: str) -> dict[int, Field]:
    """An array's elements are named NAME.0 and so on."""
    fields = {}
    for first, last, name, kind, most in re.findall(
        r"^\| (\d+)(?:–(\d+))? \| \**(\w+)\** \| (\w+)(\[\d+\])? \|", table, re.MULTILINE
    ):
        for index, tag in enumerate(range(int(first), int(last or first) + 1)):
            fields[tag] = Field(f"{name}.{index}" if last else name, kind, bool(most))
    return fields


RECORDS = {name: fields_of(table) for name, table in re.findall(r"### (\w+)\n(.*?)(?=\n##)", PAGE, re.DOTALL)}


def checksum(data: bytes) -> bytes:
    return struct.pack("<Q", xxhash.XXH64(data, ctypes.c_size_t(len(data)), ctypes.c_uint64(0)))


def unpack(frame: bytes) -> bytes:
    size = zstd.ZSTD_getFrameContentSize(frame, ctypes.c_size_t(len(frame)))
    image = ctypes.create_string_buffer(size)
    assert zstd.ZSTD_decompress(image, ctypes.c_size_t(size), frame, ctypes.c_size_t(len(frame))) == size
    return image.raw


def read_value(kind: str, data: bytes, blobs: list[bytes]) -> Any:
    if kind in RECORDS:
        return read_record(kind, data, blobs)
    if kind in ("text", "expr"):
        return data.decode()
    if kind == "real":
        return struct.unpack("<d", data.ljust(8, b"\0"))[0]
    number = int.from_bytes(data, "little")
    return blobs[number] if kind == "blob" else number


def read_record(kind: str, data: bytes, blobs: list[bytes]) -> Record:
    """Unlike a reader for real use, this fails on a tag that the page lacks."""
    record: Record = {field.name: [] for field in RECORDS[kind].values() if field.is_list}
    at = 0
    while at < len(data):
        tag, size = struct.unpack_from("<HI", data, at)
        at += 6 + size
        field = RECORDS[kind][tag]
        value = read_value(field.type, data[at - size : at], blobs)
        if field.is_list:
            record[field.name].append(value)
        else:
            record[field.name] = value
    assert at == len(data)
    return record


def read_engine(data: bytes) -> Record:
    magic, version, count, size = struct.unpack_from("<8sIIQ", data)
    assert (magic, version, size, data[24:32]) == (MAGIC, 1, len(data), checksum(data[:24]))
    sections: dict[bytes, list[bytes]] = {b"PLAN": [], b"NEED": [], b"BLOB": []}
    at = 32
    for _ in range(count):
        stated, kind, size = struct.unpack_from("<8s4sI", data, at)
        assert stated == checksum(data[at + 8 : at + 16 + size])
        at += 16 + size
        sections[kind].append(data[at - size : at])
    assert at == len(data)
    (plan,) = sections[b"PLAN"]
    return read_record("plan", plan, sections[b"BLOB"]) | {"features": sections[b"NEED"]}


def write_value(kind: str, value: Any, blobs: dict[bytes, int]) -> bytes:
    if kind in RECORDS:
        return write_record(kind, value, blobs)
    if kind in ("text", "expr"):
        return str(value).encode()
    number = blobs.setdefault(value, len(blobs)) if kind == "blob" else value
    return struct.pack("<d" if kind == "real" else "<Q", number).rstrip(b"\0")


def write_record(kind: str, record: Record, blobs: dict[bytes, int]) -> bytes:
    parts = []
    for tag, field in sorted(RECORDS[kind].items()):
        value = record.get(field.name, [] if field.is_list else 0)
        for item in value if field.is_list else [value] * (value != 0):
            data = write_value(field.type, item, blobs)
            parts.append(struct.pack("<HI", tag, len(data)) + data)
    return b"".join(parts)


def mentions(value: Any, variable: str) -> bool:
    if isinstance(value, dict):
        return value.get("value") == variable or mentions(list(value.values()), variable)
    return isinstance(value, list) and any(mentions(item, variable) for item in value)


def check_features(plan: Record) -> None:
    for number, kind in KINDS.items():
        ops = [op for target in plan.get("targets", []) for op in target["ops"] if op["kind"] == int(number)]
        assert (f"{kind}.variable.index_report".encode() in plan["features"]) == mentions(
            ops, "index_report"
        ), kind


def write_engine(plan: Record) -> bytes:
    blobs: dict[bytes, int] = {}
    sections = [(b"PLAN", write_record("plan", plan, blobs))]
    sections += [(b"NEED", name) for name in plan["features"]]
    sections += [(b"BLOB", frame) for frame in blobs]
    framed = (kind + struct.pack("<I", len(data)) + data for kind, data in sections)
    body = b"".join(checksum(section) + section for section in framed)
    header = struct.pack("<8sIIQ", MAGIC, 1, len(sections), 32 + len(body))
    return header + checksum(header) + body


def meaning(field: str, number: int) -> str:
    """From a row that lists numbers with their names."""
    return str(re.findall(rf"\| {field} \| int \|.*?\b{number} (\w+)", PAGE)[0])


def compare_op(op: Record, shown: Record, kernels: list[Record]) -> None:
    assert shown["call"] == meaning("kind", op["kind"])
    assert shown["dtype"] == meaning("input_dtype", op["input_dtype"])
    own_groups = {"fp8_block": 128, "nvfp4": 16, "mxfp4": 32, "mxfp8": 32}
    defaults = {"whole_n": op.get("n"), "group_size": own_groups.get(shown.get("weight_format", ""), 0)}
    for key in shown.keys() & {field.name for field in RECORDS["op"].values()}:
        if not isinstance(shown[key], (str, list, type(None))) or key == "name":
            assert shown[key] == op.get(key, defaults.get(key, 0)), (op["name"], key)
    for route, shown_route in zip(op["routes"], shown["routes"], strict=True):
        assert shown_route["rows"] == [route["min_rows"], route["max_rows"]]
        assert (shown_route["variant"], shown_route["tensor_cores"]) == (route["variant"], "mma" in route)
        assert route["recipe"] in shown_route["numerics"]
        assert shown_route["kernels"] == [kernels[at.get("kernel", 0)]["name"] for at in route["launches"]]


def compare_with_inspect(plan: Record, path: str, images: Path) -> None:
    command = ["smforge", "inspect", path, "--json", "--extract", str(images)]
    report = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    assert report["name"] == plan["name"]
    assert [shown["target"] for shown in report["targets"]] == [f"sm_{at['cc']}" for at in plan["targets"]]
    for target, shown in zip(
        [*plan["targets"], plan["cpu"]], [*report["targets"], report["cpu"]], strict=True
    ):
        for op, shown_op in zip(target["ops"], shown["ops"], strict=True):
            compare_op(op, shown_op, target["kernels"])
        for kernel in target["kernels"]:
            for form in kernel.keys() & {"cubin", "ptx"}:
                extracted = images / shown["target"] / f"{kernel['name']}.{form}"
                assert extracted.read_bytes() == unpack(kernel[form])


def main() -> None:
    for path in sys.argv[1:]:
        data = Path(path).read_bytes()
        plan = read_engine(data)
        check_features(plan)
        assert write_engine(plan) == data, f"{path} is not written as the page says"
        with tempfile.TemporaryDirectory() as images:
            compare_with_inspect(plan, path, Path(images))
        print(f"{plan['name']}: {len(plan['targets'])} targets agree")


if __name__ == "__main__":
    main()
