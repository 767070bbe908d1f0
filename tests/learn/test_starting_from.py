"""Where in a recipe a given policy joins."""

from pathlib import Path

import equinox as eqx
import numpy as np
from toys import Cart, Park

import poise
from poise.core.saving import save_controller
from poise.learn.run_folder import claimed
from poise.learn.training import Training


def test_a_policy_joins_as_the_pupil_once_its_teachers_are_made_anew():
    problem, plan, seen = poise.Problem(Cart(), Park()), poise.PolicyPlan(), []
    baseline, given, taught = (
        plan.build(problem, None, np.random.default_rng(k)) for k in range(3)
    )
    about = {"interface": problem.interface}

    class Watched(Training):
        def _stage(self, stage, context):
            seen.append((stage.policy, context.policy, context.teacher))
            save_controller(self._folder.controller(stage.name), taught, about)
            self.finished.append({"name": stage.name, "steps": 1, "rank": [1.0, 0.0]})

    recipe = [
        poise.Clone(name="guide", teacher="pd", policy=plan, only_teaches=True),
        poise.Clone(name="pupil", policy=plan),
    ]
    with claimed(Path("run"), resume=False) as folder:
        training = Watched(problem, folder, None, seed=0, about=about, progress=print)
        assert training.run(recipe, {"pd": baseline}, given, None)[1] == "pupil"
    (guides_plan, guide, guides_teacher), (pupils_plan, pupil, pupils_teacher) = seen
    assert (guides_plan is plan, guide, guides_teacher is baseline) == (True, None, True)
    assert (pupils_plan, pupil is given) == (None, True)
    assert eqx.tree_equal(pupils_teacher.network, taught.network)
    assert not eqx.tree_equal(pupils_teacher.network, given.network)
