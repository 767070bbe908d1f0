import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st
from toys import Cart, Park, one_episode, quick_lqg

import poise
from poise.core.files import read_arrays, read_record, write_arrays
from poise.core.saving import load_controller, save_controller


def test_a_saved_controller_gives_the_same_commands_and_refuses_another_rig():
    problem, path = poise.Problem(Cart(), Park()), Path("lqg.safetensors")
    controller = quick_lqg(problem)
    save_controller(path, controller, {"interface": problem.interface})
    loaded, _ = load_controller(path, problem.interface)
    commands = (one_episode(problem, one).steps.command["force"] for one in (controller, loaded))
    assert np.array_equal(*commands)

    class Other(Cart):
        position = poise.Sensor("mm")
        speed = poise.Sensor("m/s")

    with pytest.raises(poise.InputError) as caught:
        load_controller(path, poise.Problem(Other(period=0.1), Park()).interface)
    for part in (
        "period was 0.05 s and is 0.1 s",
        "'speed' was absent",
        "in 'm' and is a signal in 'mm'",
    ):
        assert part in str(caught.value)


@given(st.data())
def test_any_damage_is_named_or_harmless(tmp_path_factory, data):
    path, arrays = tmp_path_factory.getbasetemp() / "damaged", [np.arange(6.0), np.uint8([1, 2])]
    write_arrays(path, "checkpoint", {"update": 7}, arrays)
    content = bytearray(path.read_bytes())
    at = data.draw(st.integers(0, len(content) - 1))
    content[at] ^= data.draw(st.integers(1, 255))
    path.write_bytes(content[: data.draw(st.sampled_from([at, len(content)]))])
    try:
        record, found = read_arrays(path, "checkpoint")
    except poise.InputError as error:
        assert "damaged" in str(error) or "newer" in str(error)
    else:
        assert record == {"update": 7}
        assert all(map(np.array_equal, found, arrays))


def test_a_newer_file_is_named_as_such():
    header = json.dumps({"format": "poise-controller", "version": 2})
    safetensors.numpy.save_file({}, "new.safetensors", {"poise": header})
    with pytest.raises(poise.InputError, match="newer Poise"):
        read_arrays(Path("new.safetensors"), "controller")
    Path("run.json").write_text('{"format": "poise-run", "version": 9}')
    with pytest.raises(poise.InputError, match="newer Poise"):
        read_record(Path("run.json"), "run", {})
