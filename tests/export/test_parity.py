"""Every kind of controller, in ONNX and in C, from raw measurement to physical command."""

import dataclasses
import json
import re
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from exports import SHORT, WARNINGS, Watch, Watched, cnn_with_lstm, needs, open_c, own_function
from libraries import quickly_exported

import poise
from poise.api.controllers import maker
from poise.api.loading import describe
from poise.export import lowering
from poise.export.vectors import Recording
from poise.runtime import load

pytestmark = needs("cc")
KINDS = {
    "lqr": "lqr",
    "lqg": "lqg",
    "pid": "pid:kp=-500,ki=-2000,kd=-25",
    "policy": "pretrained",
    "function": own_function,
    "cnn": None,
}


def controller_for(kind):
    rig, task = (Watched(), Watch(duration=8.0)) if kind == "cnn" else ("maglev", None)
    problem = poise.load_problem(rig, task=task, settings=() if task else SHORT)
    with mock.patch("poise.evaluation.adopting._PROBE_STEPS", 20):  # they run one by one
        made = (
            maker(describe(rig), problem, KINDS[kind])() if KINDS[kind] else cnn_with_lstm(problem)
        )
    return rig, task, problem, made


@pytest.fixture(scope="module", params=KINDS)
def exported(request, tmp_path_factory):
    *_, problem, controller = controller_for(request.param)
    folder = tmp_path_factory.mktemp(request.param)
    for target in ("onnx", "c"):
        options = {"to": target, "out": folder / target, "name": "it"}
        quickly_exported(problem.rig, controller, task=problem.task, **options)
    vectors = Recording(problem, controller).vectors(1200)
    return SimpleNamespace(onnx=folder / "onnx", c=folder / "c", vectors=vectors)


def opened(exported):
    return load(exported.onnx), open_c(exported.c)


def test_both_match_the_simulator_through_saturation_both_ways_and_resets(exported):
    vectors = exported.vectors
    assert vectors["reset"].sum() >= 3
    for target in opened(exported):
        for name, one in target.manifest["commands"].items():
            commands = vectors["commands"][name]
            assert (commands.min(), commands.max()) == pytest.approx((one["low"], one["high"]))
            assert np.mean((commands > one["low"]) & (commands < one["high"])) > 0.2
        assert target.worst_error(vectors) < 1e-4


def test_two_instances_do_not_interfere(exported):
    rows = [{name: x[k] for name, x in exported.vectors["signals"].items()} for k in range(20)]
    for first, second in zip(opened(exported), opened(exported), strict=True):
        alone = [first.step(**row) for row in rows]
        first.reset()
        for row, other, expected in zip(rows, reversed(rows), alone, strict=True):
            second.step(**other)
            np.testing.assert_equal(first.step(**row), expected)


MAIN = """
#include <math.h>
#include <string.h>
#include "it.h"

int main(void) {
    static it_controller one, other, kept;
    static it_signals signals;
    it_commands commands;
    const float wild[] = {0.0f, 1e30f, -1e30f, 0.5f};
    if (!it_self_test(&one) || it_step(&one, &signals, &commands)) return 1;
    if (it_init(&one, 2 * IT_PERIOD) || it_step(&one, &signals, &commands)) return 2;
    if (!it_init(&other, IT_PERIOD)) return 3;
    memcpy(&kept, &other, sizeof kept);
    for (int k = 0; k < 40; ++k) {
        for (unsigned i = 0; i < sizeof signals / sizeof(float); ++i) {
            memcpy((char *)&signals + i * sizeof(float), &wild[(k / 3 + i * k) % 4], sizeof(float));
        }
        if (!it_step(&one, &signals, &commands)) it_init(&one, IT_PERIOD);
    }
    if (memcmp(&kept, &other, sizeof kept)) return 4;
    const float broken = NAN;
    memcpy(&signals, &broken, sizeof broken);
    float first;
    if (it_step(&other, &signals, &commands)) return 5;
    memcpy(&first, &commands, sizeof first);
    memset(&signals, 0, sizeof signals);
    return first != 0.0f || it_step(&other, &signals, &commands) ? 6 : 0;
}
"""


def test_the_c_is_strict_clean_under_sanitisers_and_has_no_changing_globals(exported):
    Path("main.c").write_text(MAIN)
    source, flags = str(exported.c / "it.c"), [*WARNINGS, f"-I{exported.c}"]
    sanitisers = [
        "-O1",
        "-fsanitize=address,undefined,float-cast-overflow",
        "-fno-sanitize-recover=all",
    ]
    subprocess.run(["cc", *flags, *sanitisers, source, "main.c", "-lm"], check=True)
    assert subprocess.run(["./a.out"]).returncode == 0
    subprocess.run(["cc", *flags, "-O2", "-fno-stack-protector", "-c", source], check=True)
    symbols = subprocess.run(["nm", "it.o"], capture_output=True, text=True).stdout
    assert not re.findall(r" [bBdDC] ", symbols)
    assert all(
        re.fullmatch(r"[a-z0-9]+f|mem(set|cpy|move)", name)
        for name in re.findall(r" U (\w+)", symbols)
    )


def without_normaliser(policy):
    return dataclasses.replace(
        policy, normaliser=type(policy.normaliser)(np.float32(0), np.float32(1))
    )


def forgetful(step):
    return lambda memory, *rest: (lambda new, out: (new | {"network": memory["network"]}, out))(
        *step(memory, *rest)
    )


def swapped_colours(step):
    return lambda memory, signals, applied: step(
        memory, signals | {"picture": signals["picture"][..., ::-1]}, applied
    )


def frames_reversed(step):
    return lambda memory, *rest: step(memory | {"frames": memory["frames"][::-1]}, *rest)


@pytest.mark.parametrize(
    ("fault", "target"),
    [
        ("normaliser", "onnx"),
        ("clipping", "c"),
        ("frame order", "onnx"),
        ("recurrent state", "c"),
        ("colours", "onnx"),
    ],
)
def test_an_export_broken_on_purpose_fails_and_leaves_no_folder(fault, target, monkeypatch):
    rig, task, problem, policy = controller_for("cnn")
    step = lowering.limited_step(problem, policy)
    wide = dataclasses.replace(
        policy.commands, low=policy.commands.low - 9, high=policy.commands.high + 9
    )
    broken = {
        "normaliser": lowering.limited_step(problem, without_normaliser(policy)),
        "clipping": dataclasses.replace(policy, commands=wide).step,
        "frame order": frames_reversed(step),
        "recurrent state": forgetful(step),
        "colours": swapped_colours(step),
    }[fault]
    monkeypatch.setattr(lowering, "limited_step", lambda *_: broken)
    with pytest.raises(poise.PoiseError, match="differs from the simulator"):
        quickly_exported(rig, policy, task=task, to=target, out="out")
    assert not list(Path().iterdir())


def test_a_changed_weight_fails_the_cs_own_self_test(exported):
    shutil.copytree(exported.c, "copy")
    text = Path("copy/it.c").read_text()
    changed, count = re.subn(r"(self->applied\.\w+(\[0\])? = )(v\d+);", r"\g<1>0.999f * \3;", text)
    assert count
    Path("copy/it.c").write_text(changed)
    assert (open_c(exported.c).self_test(), open_c("copy").self_test()) == (True, False)
    assert json.loads(Path("copy/manifest.json").read_text())["version"] == 1


def test_the_c_and_the_bundle_hold_the_levitator_as_well_as_the_original():
    for target in ("onnx", "c"):
        quickly_exported("maglev", "pretrained", to=target, out=target, settings=SHORT)
    options = {
        "sweep": {"magnet_constant": ["1.3x"]},
        "episodes": 2,
        "settings": SHORT,
    }
    results = poise.evaluate("maglev", "pretrained", "onnx", open_c("c"), **options).results
    assert [result.successes for result in results] == [2] * 3
    original, *exports = results
    for exported in exports:
        assert exported.metrics["rms_error"] == pytest.approx(
            original.metrics["rms_error"], rel=0.03
        )
