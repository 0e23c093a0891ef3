"""Building, saving, loading and binding."""

import ast
import inspect
import json
import os
import pickle
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
from layer import LIMITS, MAX_TOKENS, OPS, K, N, assert_close, product, values

import smforge

PLAIN = {"ops": OPS[:1], "targets": "sm_86", "dtype": "f32", "max_tokens": 1}


def python(*args, **environment):
    return subprocess.run(
        [sys.executable, *args], env=os.environ | environment, capture_output=True, text=True
    )


def test_a_profile_and_arguments_give_the_same_engine(engine, tmp_path):
    profile = tmp_path / "profile.yaml"
    profile.write_text(json.dumps({"targets": "sm_90", "dtype": "bf16", "ops": OPS}))
    built = smforge.build(profile, targets=["sm_86"], dtype="half", **LIMITS)
    assert built.to_bytes() == engine.to_bytes()


def test_metadata_is_recorded_and_changes_nothing_else():
    plain = smforge.build(**PLAIN)
    stamped = smforge.build({"metadata": {"team": "é", "build": 0}}, metadata={"build": 17, "a": ""}, **PLAIN)
    assert smforge.load(stamped.to_bytes()).metadata == {"a": "", "build": "17", "team": "é"}
    assert plain.metadata == {} and len(plain.profile_digest) == 16
    assert stamped.profile_digest == plain.profile_digest
    assert smforge.build(**PLAIN | {"max_tokens": 2}).profile_digest != plain.profile_digest
    assert smforge.diff(plain, stamped)["changes"] == []


@pytest.mark.parametrize(
    "metadata", ["a=b", {"a": None}, {1: "a"}, {"a": "b\0c"}, {"": "a"}, {"a": "\udcff"}]
)
def test_metadata_that_is_not_text_is_refused(metadata):
    with pytest.raises((smforge.ArgumentError, smforge.InputError), match="metadata"):
        smforge.build(metadata=metadata, **PLAIN)


def test_diff_judges_every_card_without_being_told():
    report = smforge.diff(smforge.build(**PLAIN), smforge.build({"ptx": False}, **PLAIN))
    assert report["breaking"] and any("h100" in group["devices"] for group in report["groups"])


def test_save_load_and_pickle(engine, tmp_path):
    engine.save(tmp_path / "a.engine")
    data = (tmp_path / "a.engine").read_bytes()
    copies = [
        smforge.load(tmp_path / "a.engine"),
        smforge.load(bytearray(data)),
        pickle.loads(pickle.dumps(engine)),
    ]
    assert [copy.to_bytes() for copy in copies] == [data] * 3
    assert repr(copies[0]) == "<smforge.Engine engine for sm_86>"


def test_a_context_outlives_its_engine(engine):
    context = smforge.load(engine.to_bytes()).bind("cpu", cpu_threads=1)
    assert_close(context.gemm("linear", values(1, K), values(N, K)), product(values(1, K), values(N, K)))


def test_progress_warnings_and_the_cache(tmp_path):
    steps = []
    with pytest.warns(smforge.EngineWarning, match="sm_86: linear"):
        smforge.build(**PLAIN, cache=tmp_path, progress=steps.append)
    last = steps[-1]
    assert last.done == last.total == len(steps) and last.kernel.startswith("gemm_plain")
    assert (last.target, last.was_cached) == ("sm_86", False)
    smforge.build(**PLAIN, cache=tmp_path, progress=steps.append)
    assert steps[-1].was_cached
    with pytest.raises(ZeroDivisionError):
        smforge.build(**PLAIN, cache=tmp_path, progress=lambda _: 1 / 0)


def test_a_profile_and_a_model_need_no_file_and_the_cpu_no_compiler(tmp_path):
    sizes = {
        "hidden_size": 64,
        "intermediate_size": 128,
        "num_attention_heads": np.int64(4),
        "vocab_size": 256,
    }
    profile = {"name": "tiny", "dtype": np.float32, "targets": ("cpu",), "tokens": {"max": 8}}
    engine = smforge.build(profile, model={"model_type": "llama", **sizes}, tensor_parallel=2, nvrtc=tmp_path)
    assert (repr(engine), engine.targets) == ("<smforge.Engine tiny for cpu>", [])
    qkv = engine.bind("cpu:0", cpu_threads=1).ops["qkv"]
    assert (qkv["n"], qkv["dtype"], qkv["max_tokens"]) == (96, "f32", 8)
    with pytest.raises(smforge.UnsupportedError, match="no GPU target"):
        engine.bind("sim")


@pytest.mark.parametrize(
    ("wrong", "error", "message"),
    [
        ({"ops": [OPS[0], {"name": "b", "gemn": {}}]}, smforge.InputError, r"^ops\[1\]: .*'gemn'"),
        ({"profile": {"ptx": "maybe"}}, smforge.InputError, "^ptx: "),
        ({"ops": [{"name": object()}]}, smforge.ArgumentError, "is no number, text"),
        ({"max_tokens": 0}, smforge.ArgumentError, "max_tokens is 0"),
        ({"max_tokens": 2**21}, smforge.ArgumentError, "tokens.max is 2097152.* 1048576"),
        ({"context": "8192"}, smforge.ArgumentError, "context is '8192', and must be a whole number"),
        ({"prefix_continuation_bit_exact": "false"}, smforge.ArgumentError, "must be True or False"),
        ({"targets": 6.1}, smforge.Error, "6.1"),
        ({"min_driver": "new"}, smforge.Error, "'new'"),
    ],
)
def test_a_wrong_argument_of_build_is_named(wrong, error, message):
    with pytest.raises(error, match=message):
        smforge.build(**PLAIN | wrong)


def test_check_and_diff(engine, split_engine):
    assert [each["runs"] for each in engine.check(["a10", "t4", "a10@470"])["devices"]] == [
        True,
        False,
        False,
    ]
    assert not engine.check("a10", driver=470)["devices"][0]["runs"]
    assert smforge.diff(engine, engine)["identical"]
    assert smforge.diff(engine, split_engine, devices="a10")["breaking"]
    with pytest.raises(smforge.InputError, match="rtx-3090"):
        engine.check("rtx-390")


def test_a_plan_is_the_callers_own(engine):
    engine.plan["targets"].clear()
    assert engine.targets == ["sm_86"]


def test_errors_carry_the_librarys_message(engine, tmp_path):
    profile = tmp_path / "profile.yaml"
    profile.write_text("targets: sm_86\ndtpye: f16\n")
    with pytest.raises(smforge.InputError, match="profile.yaml:2:1: unknown key 'dtpye'"):
        smforge.build(profile)
    with pytest.raises(smforge.ArgumentError, match="not both"):
        smforge.build(profile, ops=OPS)
    with pytest.raises(smforge.InputError, match="hidden_size|num_attention_heads"):
        smforge.build(model={"model_type": "llama"}, targets="sm_86")
    with pytest.raises(smforge.CompilerError, match="NVRTC"):
        smforge.build(**PLAIN, nvrtc=tmp_path, cache=False)
    with pytest.raises(smforge.InputError):
        smforge.load(engine.to_bytes()[:-1])
    with pytest.raises(smforge.OperatingSystemError, match="missing"):
        engine.save(tmp_path / "missing" / "a.engine")


@pytest.mark.parametrize(
    ("device", "options", "error", "message"),
    [
        ("gpu", {}, smforge.ArgumentError, "'gpu' is no device"),
        ("cuda:-1", {}, smforge.ArgumentError, "is no device"),
        ("sim:rtx-390", {}, smforge.ArgumentError, "rtx-3090"),
        ("sim:t4", {}, smforge.UnsupportedError, "sm_75"),
        ("sim:h100", {"forbid_ptx": True}, smforge.UnsupportedError, "sm_90"),
        ("sim:a10", {"target": "sm_80"}, smforge.UnsupportedError, "sm_80"),
        ("sim:a10", {"cpu_threads": -3}, smforge.ArgumentError, "cpu_threads is -3"),
        ("cuda:0", {}, smforge.DriverError, "no CUDA driver was found"),
    ],
)
def test_binding_fails(engine, monkeypatch, tmp_path, device, options, error, message):
    monkeypatch.setenv("SMFORGE_DRIVER", str(tmp_path / "libcuda.so.1"))
    with pytest.raises(error, match=message):
        engine.bind(device, **options)


def test_what_a_context_says_of_itself(cpu, sim):
    assert (cpu.target, cpu.via, cpu.properties.backend) == ("cpu", "cpu", "cpu")
    assert (sim.target, sim.properties.sm_count, sim.properties.capabilities.warp_size) == ("sm_86", 82, 32)
    assert sim.simulated and not cpu.simulated and "on a simulated NVIDIA" in repr(sim)
    assert "TensorCores" in sim.properties.flags
    assert sim.prefix_continuation_bit_exact and sim.prefill_rows(9) == 9
    assert list(cpu.ops) == [op["name"] for op in OPS]
    assert (sim.ops["linear"]["n"], sim.ops["linear"]["max_tokens"]) == (N, MAX_TOKENS)
    assert sim.route("linear", 1).tensor_cores and not cpu.route("linear", 1).tensor_cores
    assert sim.route("linear", 1).numerics == sim.route("linear", MAX_TOKENS).numerics


def test_simulated_gpus_coexist_and_leave_nothing_open(engine, sim):
    open_files = len(os.listdir("/proc/self/fd"))
    with pytest.warns(smforge.EngineWarning, match="sm_90"):
        other = engine.bind("sim:h100")
    assert (other.via, other.properties.compute_capability_major) == ("ptx", 9)
    for context in (other, sim):
        assert_close(context.gemm("linear", values(1, K), values(N, K)), product(values(1, K), values(N, K)))
    del other
    assert len(os.listdir("/proc/self/fd")) == open_files


def test_only_binding_to_a_gpu_loads_the_driver(engine, tmp_path, simulator_as_driver):
    engine.save(tmp_path / "a.engine")
    script = f"""
import smforge, sys
is_loaded = lambda: "libsmforge-sim" in open("/proc/self/maps").read()
engine = smforge.load({str(tmp_path / "a.engine")!r})
engine.bind("cpu")
before = is_loaded()
context = engine.bind("cuda:1")
print(before, is_loaded(), "torch" in sys.modules, *(each.backend for each in smforge.probe()))
"""
    result = python("-c", script, **simulator_as_driver)
    assert result.stdout == "False True False cuda cuda cpu\n", result.stderr


def test_the_command_line(engine, tmp_path):
    engine.save(tmp_path / "a.engine")
    assert (
        json.loads(python("-m", "smforge", "inspect", tmp_path / "a.engine", "--json").stdout) == engine.plan
    )
    assert python("-m", "smforge", "verify", tmp_path / "a.engine", "--op", "quantize").returncode == 0
    assert python("-m", "smforge", "no-such-command").returncode == 2


def test_the_stubs_match_the_extension(cpu):
    stubs = ast.parse(Path(smforge.__file__).with_name("_native.pyi").read_text())
    (declared,) = (node for node in stubs.body if isinstance(node, ast.ClassDef))
    launches = [method for method in declared.body if method.args.kwonlyargs]
    kinds = json.loads(smforge._native.tables_json())["kinds"]
    assert [method.name for method in launches] == [kind["name"] for kind in kinds]
    for method in launches:
        names = [argument.arg for argument in method.args.args[1:] + method.args.kwonlyargs]
        assert names == list(inspect.signature(getattr(cpu, method.name)).parameters)
        with pytest.raises(TypeError, match="needs the argument 'op'"):
            getattr(cpu, method.name)(**dict.fromkeys(names))


def test_binding_warns_of_known_faults_only_where_the_kernels_run():
    stored = smforge.load(Path(__file__).parents[2] / "release/0.1.0/stored.engine")
    with pytest.warns(smforge.EngineWarning, match="known faults.*rebuild"):
        stored.bind("sim:h100")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        stored.bind("cpu")


def test_the_self_check_can_be_asked_for_and_skipped(monkeypatch):
    engine = smforge.build(ops=[{"name": "op", "norm": {"width": 64}}], targets="sm_80", dtype="f16")
    monkeypatch.setenv("SMFORGE_SIM_FAIL", "cuLaunchKernel=1")
    engine.bind("sim:a100").close()
    with pytest.raises(smforge.DriverError, match="the self-check of norm_vector_f16 could not run"):
        engine.bind("sim:a100", self_check=True)
    monkeypatch.setenv("SMFORGE_SELF_CHECK", "1")
    engine.bind("sim:a100", self_check=False).close()
    monkeypatch.delenv("SMFORGE_SIM_FAIL")
    engine.bind("sim:a100").close()
