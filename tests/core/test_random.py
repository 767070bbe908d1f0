import jax
import numpy as np
import pytest
from scipy import stats

from poise.core.random import Random, episode_seeds

SEEDS = episode_seeds(0, "test", 50_000)
ONE = (np.uint32(1), np.uint32(2))


@pytest.mark.parametrize("kind", ["uniform", "norm"])
def test_draws_follow_their_distribution_across_episodes_ticks_and_entries(kind):
    def draw(random, shape=()):
        return random.uniform(shape=shape) if kind == "uniform" else random.normal(shape)

    samples = [
        jax.vmap(lambda seed: draw(Random(seed, "a")))(SEEDS),
        jax.vmap(lambda tick: draw(Random(ONE, "a", tick)))(np.arange(50_000)),
        draw(Random(ONE, "a"), (50_000,)),
    ]
    for sample in map(np.asarray, samples):
        assert stats.kstest(sample, kind).pvalue > 1e-3
        for lag in (1, 2, 3, 16):
            assert abs(np.corrcoef(sample[lag:], sample[:-lag])[0, 1]) < 0.02


def test_purposes_and_successive_calls_are_independent():
    def draws(tick):
        first = Random(ONE, "a", tick)
        return first.normal(), first.normal(), Random(ONE, "b", tick).normal()

    correlations = np.corrcoef(jax.vmap(draws)(np.arange(50_000)))
    assert np.abs(correlations - np.eye(3)).max() < 0.02


def test_more_episodes_keep_the_first_seeds_and_purposes_share_none():
    assert np.array_equal(episode_seeds(0, "test", 10)[0], SEEDS[0][:10])
    other = episode_seeds(0, "validation", 50_000)
    assert not set(zip(*other, strict=True)) & set(zip(*SEEDS, strict=True))


def test_grain_is_white_and_nearly_normal_and_lasting_numbers_outlast_the_tick():
    grain = np.asarray(Random(ONE, "a").grain((50_000,)))
    assert stats.kstest(grain, "norm").statistic < 0.02
    assert abs(np.corrcoef(grain[1:], grain[:-1])[0, 1]) < 0.02
    assert Random(ONE, "a", 1).lasting().uniform() == Random(ONE, "a", 2).lasting().uniform()
