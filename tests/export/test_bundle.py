import errno
import hashlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import onnx
import pytest
from exports import SHORT, Watch, Watched, cnn_with_lstm, needs, open_c
from hypothesis import given
from hypothesis import strategies as st
from libraries import quickly_exported
from toys import Cart, Park

import poise
from poise.export.c_source import identifiers
from poise.export.c_text import comment
from poise.export.manifest import manifest_text
from poise.export.onnx_reading import OPERATIONS
from poise.runtime import BundleError, Fault, SimulatedClock, load, run_loop

pytestmark = pytest.mark.usefixtures("unoptimised")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    out = tmp_path_factory.mktemp("b") / "b"
    return poise.api.export("maglev", "pretrained", to="onnx", out=out, settings=SHORT).out


@pytest.fixture
def bundle(original, _in_scratch_folder):
    return Path(shutil.copytree(original, "my bündle"))


def test_the_manifest_carries_rate_units_limits_ranges_and_margin(bundle):
    manifest = json.loads((bundle / "manifest.json").read_text())
    assert (manifest["version"], manifest["period"]) == (1, 0.001)
    assert [one["unit"] for one in manifest["signals"].values()] == ["m", "A", "m"]
    assert manifest["signals"]["setpoint"]["seen"] == pytest.approx([0.009, 0.011], abs=2e-4)
    assert [manifest["commands"]["voltage"][key] for key in ("low", "high", "safe")] == [0, 12, 0]
    assert 0.003 <= manifest["delay_margin"] < 0.016
    model = onnx.load(bundle / "controller.onnx")
    assert (model.ir_version, model.opset_import[0].version) == (8, 17)
    assert {f"memory.{name}" for name in manifest["memory"]} < {
        one.name for one in model.graph.input
    }


def test_a_copy_of_the_runtime_runs_it_without_jax_or_poise(bundle):
    shutil.copytree(Path(poise.runtime.__file__).parent, "runtime")
    code = "import sys; sys.modules.update(jax=None, poise=None); import runtime; "
    code += (
        "print(runtime.load(sys.argv[1]).step(gap=0.01, current=0.8087, setpoint=0.01)['voltage'])"
    )
    done = subprocess.run([sys.executable, "-c", code, bundle], capture_output=True, text=True)
    assert float(done.stdout) == pytest.approx(1.617, abs=0.3), done.stderr


def test_a_wrong_rate_cannot_run(bundle):
    with pytest.raises(BundleError, match=r"made for a period of 0\.001 s, not 0\.002 s"):
        load(bundle, period=0.002)
    events = []
    device = type("Device", (), {"safe": lambda self: events.append("safe")})()
    with pytest.raises(Fault, match="made for a period"):
        run_loop(device, load(bundle), period=0.01, limits={}, clock=SimulatedClock(), until=bool)
    assert events == ["safe"]
    with pytest.raises(poise.InputError, match="does not fit this rig"):
        poise.evaluate("pendulum", bundle)


def test_other_weights_fail_the_self_test_even_with_their_checksums_renewed(bundle):
    model = onnx.load(bundle / "controller.onnx")
    largest = max(model.graph.initializer, key=lambda tensor: len(tensor.raw_data))
    largest.raw_data = (np.frombuffer(largest.raw_data, np.float32) * np.float32(1.05)).tobytes()
    onnx.save(model, bundle / "controller.onnx")
    with pytest.raises(BundleError, match="not the model of its manifest"):
        load(bundle)
    manifest = json.loads((bundle / "manifest.json").read_text())
    manifest["model_sha256"] = hashlib.sha256(model.SerializeToString()).hexdigest()
    (bundle / "manifest.json").write_text(manifest_text(manifest))
    with pytest.raises(BundleError, match="fails its self-test"):
        load(bundle)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "newer Poise"),
        ('"high": 12.0', '"high": 24.0', "edited"),
        ("{", "", "damaged"),
    ],
)
def test_a_newer_or_damaged_manifest_is_named(old, new, message, bundle, cli):
    path = bundle / "manifest.json"
    path.write_text(path.read_text().replace(old, new, 1))
    status, _, errors = cli("evaluate", "maglev", bundle)
    assert status == 2
    assert message in errors


def test_a_bad_signal_is_a_fault_that_holds_until_reset(bundle):
    one, other, good = load(bundle), load(bundle), {"gap": 0.0101, "current": 0.8, "setpoint": 0.01}
    with pytest.raises(Fault, match="gap is not finite"):
        one.step(**good | {"gap": float("nan")})
    with pytest.raises(Fault, match="has not been reset"):
        one.step(**good)
    assert one.safe == {"voltage": 0}
    one.reset()
    with pytest.raises(TypeError, match="step takes gap, current, setpoint"):
        one.step(gap=0.01)
    assert one.step(**good) == other.step(**good)
    one.applied = {"voltage": 12.0}
    assert one.step(**good) != other.step(**good)
    one.applied = 0.0
    with pytest.raises(TypeError, match="a dict of voltage"):
        one.step(**good)


@needs("cc")
def test_an_infinite_command_or_a_reading_in_millimetres_is_a_fault_and_not_full_power(cli):
    Path("mine.py").write_text(
        "def divides(gap, current):\n    return 100 * gap + 0.01 / current\n"
    )
    for target in ("onnx", "c"):
        output = cli("export", "maglev", "mine.py:divides", "--to", target, "--out", target)[1]
        assert "Take care: it succeeds in only 0.0%" in output
    for exported in (load("onnx"), open_c("c")):
        for bad in ({"current": 0.0}, {"gap": 10.1}):
            exported.reset()
            good = {"gap": 0.01, "current": 1.0, "setpoint": 0.01}
            assert exported.step(**good)["voltage"] == pytest.approx(1.01)
            with pytest.raises(Fault):
                exported.step(**good | bad)


def test_a_counter_that_would_stall_after_hours_is_refused_unless_wrapped_or_capped():
    def endless(position, memory, dt):
        memory.time += dt
        return jnp.sin(memory.time) - position

    def bounded(position, memory, dt):
        memory.time, memory.slot = jnp.minimum(memory.time + dt, 10), (memory.slot + 1) % 100
        memory.total += position * dt
        return 0.1 * (memory.time + memory.slot + memory.total) - position

    options = {"task": Park(), "to": "onnx", "out": "out"}
    with pytest.raises(poise.InputError, match=r"'time' counts for ever.* 233\.0 hours"):
        quickly_exported(Cart(), endless, **options)
    assert quickly_exported(Cart(), bounded, **options).error < 1e-4


def test_int8_is_smaller_and_judged_in_closed_loop():
    options = {"to": "onnx", "episodes": 20}
    exported = quickly_exported("pendulum", "pretrained", int8=True, out="int8", **options)
    before, after = exported.comparison.results
    assert after.successes == before.successes == 20
    assert after.metrics["return"] == pytest.approx(before.metrics["return"], rel=0.05)
    assert after.metrics != before.metrics
    weights = [
        t for t in onnx.load("int8/controller.onnx").graph.initializer if np.prod(t.dims) >= 96
    ]
    assert {tensor.data_type for tensor in weights} == {onnx.TensorProto.INT8}
    assert load("int8").manifest["int8"]


def test_int8_covers_convolutions_and_an_lstm_and_images_may_be_bytes(monkeypatch):
    monkeypatch.setattr("poise.api.exporting._judged_int8", lambda *_: None)  # it is untrained
    policy = cnn_with_lstm(poise.Problem(Watched(), task := Watch(duration=1.0)))
    quickly_exported(Watched(), policy, task=task, to="onnx", int8=True, out="int8", episodes=1)
    filters = [
        t
        for t in onnx.load("int8/controller.onnx").graph.initializer
        if t.dims[2:] in ([4, 4], [3, 3])
    ]
    assert [tensor.data_type for tensor in filters] == [onnx.TensorProto.INT8] * 2
    picture = np.random.default_rng(0).integers(256, size=(10, 12, 3), dtype=np.uint8)
    found = [
        load("int8").step(speed=0.1, picture=form) for form in (picture, picture / np.float32(255))
    ]
    np.testing.assert_equal(*found)


def test_an_int8_model_that_was_judged_as_another_is_refused(monkeypatch):
    monkeypatch.setattr("poise.api.exporting._judged_int8", lambda *_: None)
    monkeypatch.setitem(OPERATIONS, "QuantizeLinear", lambda x, scale, zero: 0 * x + zero)
    with pytest.raises(poise.PoiseError, match="With other rounding"):
        quickly_exported("pendulum", "pretrained", to="onnx", int8=True, out="int8")


def test_an_int8_network_that_is_useless_in_closed_loop_is_refused(monkeypatch):
    def ruined(model, *_):
        largest = max(model.graph.initializer, key=lambda tensor: len(tensor.raw_data))
        largest.raw_data = (-np.frombuffer(largest.raw_data, np.float32)).tobytes()
        return model.SerializeToString()

    monkeypatch.setattr("poise.export.int8.quantised", ruined)
    with pytest.raises(poise.PoiseError, match=r"int8 network succeeds in \d of 10"):
        quickly_exported("pendulum", "pretrained", to="onnx", int8=True, out="int8", episodes=10)
    assert not Path("int8").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("lqr --to onxx", "Did you mean 'onnx'?"),
        ("lqr --to c --int8", "--int8 goes with --to onnx"),
        ("lqr --to onnx --int8", "this controller has none"),
        ("mine.py:branching --to c", "mine.py, line 2: Python cannot decide"),
    ],
)
def test_what_cannot_be_exported_is_refused(words, message, cli):
    Path("mine.py").write_text("def branching(gap):\n    return 12.0 if gap > 0.01 else 0.0\n")
    status, _, errors = cli("export", "maglev", *words.split(), "--out", "out")
    assert (status, Path("out").exists()) == (2, False)
    assert message in errors


def test_a_teacher_and_a_controller_that_gives_nan_are_refused():
    options = {"task": Park(), "to": "onnx", "out": "out"}
    plan = poise.PolicyPlan(features=poise.true_features)
    teacher = plan.build(poise.Problem(Cart(), Park()), None, np.random.default_rng(0))
    with pytest.raises(poise.InputError, match="sees the true state"):
        quickly_exported(Cart(), teacher, **options)
    with pytest.raises(poise.PoiseError, match="gives NaN"):
        quickly_exported(Cart(), lambda position: jnp.sqrt(position + 1.1), **options)


def test_nothing_is_overwritten_and_a_full_disk_leaves_no_folder(bundle, monkeypatch):
    with pytest.raises(poise.InputError, match="is not empty"):
        quickly_exported("maglev", "lqr", to="onnx", out=bundle)
    write = Path.write_bytes

    def filling(path, content):
        if path.name == "manifest.json":
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    monkeypatch.setattr(Path, "write_bytes", filling)
    with pytest.raises(poise.PoiseError, match="No space left"):
        quickly_exported("maglev", "lqr", to="onnx", out="out", settings=SHORT)
    assert list(Path().iterdir()) == [bundle]


def test_without_a_compiler_it_says_that_the_c_was_not_run(cli, monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    status, output, _ = cli("export", "maglev", "lqr", "--to=c", "--out=out", "--set=duration=1")
    assert status == 0
    assert "the C itself was not run" in output
    assert "bytes of RAM" in output


@given(
    st.lists(
        st.text(max_size=6) | st.sampled_from(["int", "Int", "int_", "a b", "a_b"]), unique=True
    )
)
def test_any_names_become_distinct_c_names_and_any_text_a_harmless_comment(names):
    found = list(identifiers(names).values())
    assert len(set(found)) == len(names)
    assert all(name.isascii() and name.isidentifier() and name != "int" for name in found)
    text = comment("*/".join(names) + "/*/??/\\\n")
    assert not any(part in text for part in ("*/", "/*", "??", "\\", "\n"))


@needs("cc")
def test_awkward_names_units_and_swapped_memory_survive_in_c():
    class Odd(Cart):
        @poise.Sensor("*/ #error \n")
        def float(self, state):
            return state.speed

        @poise.Sensor("µm")
        def höhe(self, state):
            return state.position

    def swapping(float, höhe, memory):
        memory.a, memory.b = (
            memory.b + jnp.zeros(40),
            (memory.a + jnp.zeros(40)).at[3].add(höhe) / 2,
        )
        memory.switch, memory.case = memory.case, memory.switch * 0.5 + float
        return -höhe - float + 0.1 * (memory.a.sum() + memory.switch)

    exported = quickly_exported(Odd(), swapping, task=Park(), to="c", out="out", name="2 Bäd/name")
    assert (exported.checked, exported.files[0]) == ("c", "x2_bad_name.h")
    assert open_c("out").self_test()
