"""What only holds for the installed wheel of tools/wheel."""

import json
import re
import subprocess
import sys
from importlib import metadata
from pathlib import Path

from layer import OPS

import smforge


def test_the_package_is_whole():
    package = Path(smforge.__file__).parent
    assert package.is_relative_to(sys.prefix)
    assert (package / "py.typed").exists() and (package / "_native.pyi").exists()
    assert metadata.version("smforge") == smforge.__version__


def test_it_needs_no_library_of_the_systems_but_glibc():
    package = Path(smforge.__file__).parent
    assert "-manylinux_" in metadata.distribution("smforge").read_text("WHEEL")
    for program in ("_native.abi3.so", "smforge", "libsmforge-sim.so"):
        listing = subprocess.run(
            ["ldd", package / program], check=True, capture_output=True, text=True
        ).stdout
        needed = re.findall(r"lib([\w-]+)\.so\S* => (\S+)", listing)
        outside = {name for name, path in needed if not path.startswith(str(package.parent))}
        assert "c" in outside and outside <= {"c", "m", "dl", "pthread", "rt"}


def test_nvrtc_comes_from_nvidias_wheel():
    maps = []
    smforge.build(
        ops=OPS[-1:],
        targets="sm_86",
        cache=False,
        progress=lambda _: maps.extend(Path("/proc/self/maps").read_text().splitlines()),
    )
    loaded = {Path(line[line.index("/") :]) for line in maps if "libnvrtc.so" in line}
    assert loaded and all(path.is_relative_to(Path(sys.prefix).resolve()) for path in loaded)


def test_the_command_line_needs_no_environment(tmp_path):
    def run(*args):
        program = Path(sys.executable).with_name("smforge")
        return subprocess.run(
            [program, *args], cwd=tmp_path, env={}, check=True, stdout=subprocess.PIPE
        ).stdout

    (tmp_path / "p.yaml").write_text(json.dumps({"targets": "current", "ops": OPS[-1:]}))
    run("--sim", "l4", "build", "p.yaml", "-o", "a.engine", "--no-cache")
    (target,) = smforge.load(tmp_path / "a.engine").plan["targets"]
    assert target["target"] == "sm_89"
    assert json.loads(run("verify", "a.engine", "--json"))["passed"]
