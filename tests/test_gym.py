import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import poise
import poise.gym

pytestmark = pytest.mark.usefixtures("unoptimised")

CAMERA = """
import jax.numpy as jnp, poise
from toys import Cart, Park

class Watched(Cart):
    scene = poise.Rig.scene

    @poise.Sensor(image=True)
    def view(self, state):
        return jnp.full((4, 6, 3), 0.5 + state.position / 10)
"""


@pytest.mark.parametrize("rig", ["maglev", "pendulum", "two_tanks.py", "watched.py"])
def test_gymnasiums_checker_passes_without_a_warning(rig, root, tmp_path):
    (tmp_path / "watched.py").write_text(CAMERA)
    path = root / "examples" / rig
    env = gymnasium.make(
        poise.gym.register(path if path.exists() else rig), render_mode="rgb_array"
    )
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        check_env(env.unwrapped)
    env.reset(seed=0)
    frame = env.render()
    assert (frame.shape, frame.dtype) == ((320, 400, 3), np.uint8)
    assert frame.std() > 1


def test_actions_span_the_actuators_range_and_a_fall_terminates():
    env = gymnasium.make("poise/Maglev-v0", vary=False)
    env.reset(seed=0)
    steps = [env.step(np.float32([-1])) for _ in range(30)]
    assert steps[-1][0][1] == pytest.approx(0.8087 * np.exp(-40 * 0.03), abs=0.02)
    while not steps[-1][2]:
        steps.append(env.step(np.float32([-1])))
    assert not steps[-1][3]


def test_a_vector_resets_each_ended_lane_on_the_next_step_and_no_other():
    envs = gymnasium.make_vec("poise/Maglev-v0", 2, vary=False)
    envs.reset(seed=0, options={"state": {"gap": 0.01}})
    actions, terminated = np.float32([[1], [1.617 / 6 - 1]]), [False]
    while not terminated[0]:
        before, _, terminated, _, _ = envs.step(actions)
    assert not terminated[1]
    after, reward, terminated, truncated, _ = envs.step(actions)
    assert before[0, 0] < 0.002 < 0.0075 < after[0, 0]
    assert (reward[0], terminated[0], truncated[0]) == (0, False, False)
    assert reward[1] > 0
    assert after[1, 0] == pytest.approx(0.01, abs=3e-4)
    assert after in envs.observation_space
