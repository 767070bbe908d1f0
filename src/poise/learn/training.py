"""Running a recipe: stage after stage, judged in closed loop, and resumable at any point."""

import math
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any, NamedTuple

import jax
import numpy as np

from poise.control.problem import Problem
from poise.core.controller import Controller
from poise.core.errors import InputError, PoiseError
from poise.core.random import episode_seeds
from poise.core.saving import load_controller, save_controller
from poise.core.scoring import LANES, Scores, run_episodes
from poise.core.simulator import Simulator
from poise.core.units import quantity
from poise.evaluation.statistics import summary
from poise.learn.clone import Clone
from poise.learn.metrics_log import MetricsLog
from poise.learn.policy import Policy
from poise.learn.ppo import Ppo
from poise.learn.recipes import Recipe
from poise.learn.run_folder import KEPT, RunFolder
from poise.learn.stage import Context, Stage, Trainer

SAVE_EVERY = 3.0
"""Seconds between checkpoints, or more if they would take over a twentieth of the time."""
_QUICK_SAVE = 0.15
"""Seconds. Checkpoints that take longer are made less often, in proportion."""
_REPORT_STEPS = 2_000_000
_VALIDATION_STEPS = 2_000_000


class Place(NamedTuple):
    """How far a stage has come. It is replaced whole, so an interruption finds it consistent."""

    update: int
    state: Any
    best: Policy
    rank: tuple[float, float]
    counts: dict[str, float]
    """Summed since the last report."""
    rows: int


class Training:
    """One recipe on one problem, in one folder.

    `judge` is the simulator in which policies are chosen, on episodes kept apart for that.
    `about` is saved with each controller.
    """

    def __init__(
        self,
        problem: Problem,
        folder: RunFolder,
        judge: Simulator,
        *,
        seed: int,
        about: Mapping[str, Any],
        progress: Callable[[str], None],
    ) -> None:
        self._problem, self._folder, self._judge = problem, folder, judge
        self._seed, self._about, self._progress = seed, about, progress
        record, self._arrays = folder.load_checkpoint() or ({}, [])
        self._resumed: dict[str, Any] | None = record.get("current")
        self.finished: list[dict[str, Any]] = record.get("finished", [])
        """For each stage so far: its name, its steps, and its policy's rank, or None if skipped."""
        self._log = MetricsLog(folder.path, record.get("rows", []))
        self._began = time.monotonic() - (self.rows[-1]["seconds"] if self.rows else 0.0)

    @property
    def rows(self) -> list[Mapping[str, Any]]:
        return self._log.rows

    @property
    def steps(self) -> int:
        return sum(stage["steps"] for stage in self.finished)

    def run(
        self,
        recipe: Recipe,
        baselines: Mapping[str, Controller],
        given: Controller | None,
        steps: int | None,
    ) -> tuple[dict[str, Policy], str]:
        """Each stage's best policy by name, and the name of the one that is kept.

        `given` is a controller to start from: a policy is trained further, and anything else is
        the teacher. `steps` replaces the stages' own budgets.
        """
        policies: dict[str, Policy] = {}
        own, joins = given if isinstance(given, Policy) else None, 0
        if own is not None and not own.needs_truth:
            # A pupil is trained further as a pupil, once its teachers have been made anew.
            joins = next((k for k, stage in enumerate(recipe) if not stage.only_teaches), 0)
        latest = None if joins else own
        with closing(self._log):
            for index, stage in enumerate(recipe):
                if index == len(self.finished):
                    teacher = None
                    if isinstance(stage, Clone):
                        known = {**baselines, **policies}
                        named = known.get(stage.teacher) if stage.teacher else latest
                        teacher = named if given is None or policies or joins else given
                    latest = own if index == joins else latest
                    if latest is given is not None and not getattr(stage, "unless_success", 0):
                        stage = stage.replace({"policy": None})
                    budget = stage.steps if steps is None else self._share(steps, recipe[index:])
                    self._stage(stage, Context(self._problem, self._seed, budget, latest, teacher))
                if self.finished[index]["rank"] is not None:
                    path = self._folder.controller(stage.name)
                    loaded = load_controller(path, self._problem.interface)[0]
                    assert isinstance(loaded, Policy)
                    policies[stage.name] = latest = loaded
        ranks = {stage["name"]: stage["rank"] for stage in self.finished}
        if not policies:
            raise InputError("Every stage of this recipe was skipped, so nothing was trained.")
        teachers = [
            s.name
            for s in recipe
            if s.name in policies and (s.only_teaches or policies[s.name].needs_truth)
        ]
        kept = max(policies, key=lambda name: (name not in teachers, *ranks[name]))
        save_controller(
            self._folder.controller(KEPT), policies[kept], {**self._about, "stage": kept}
        )
        return policies, kept

    def _share(self, steps: int, rest: Recipe) -> int:
        """The first stage's part of what is left of `steps`. Fallbacks get what others leave."""
        planned = [rest[0], *(s for s in rest[1:] if not getattr(s, "unless_success", 0))]
        return (steps - self.steps) * rest[0].steps // sum(stage.steps for stage in planned)

    def _reason_to_skip(self, stage: Stage, context: Context) -> str | None:
        ranks = [done["rank"] for done in self.finished if done["rank"] is not None]
        if isinstance(stage, Clone):
            if stage.policy is None and context.policy is context.teacher is not None:
                return "the policy is already there"
            if stage.needs_success:
                teacher = context.teacher
                rate = 0.0 if teacher is None else self._validated(teacher).success_rate
                if rate < stage.needs_success:
                    return f"{stage.teacher} succeeds in {rate:.0%} of episodes, too few to teach"
        if isinstance(stage, Ppo) and stage.policy is None and context.policy is None:
            return "there is no policy to improve"
        if isinstance(stage, Ppo) and stage.unless_success and ranks:
            if max(ranks)[0] >= stage.unless_success:
                return ""
            if context.steps < stage.environments * stage.horizon:
                return "no steps are left"
        return None

    def _stage(self, stage: Stage, context: Context) -> None:
        done: dict[str, Any] = {"name": stage.name, "steps": 0, "rank": None}
        reason = self._reason_to_skip(stage, context)
        if reason is None:
            self._progress(f"{stage.name}: starting")
            trainer = stage.trainer(context)
            place = self._train(stage.name, trainer)
            about = {**self._about, "stage": stage.name}
            save_controller(self._folder.controller(stage.name), place.best, about)
            done |= {"steps": trainer.updates * trainer.steps_an_update, "rank": list(place.rank)}
        elif reason:
            self._progress(f"{stage.name}: skipped, since {reason}")
        self.finished.append(done)
        self._save(None)

    def _train(self, name: str, trainer: Trainer) -> Place:
        state = trainer.begin()
        place = Place(0, state, trainer.policy(state), (-1.0, 0.0), {}, len(self.rows))
        if self._resumed is not None:
            state, best = jax.tree.unflatten(jax.tree.structure((state, place.best)), self._arrays)
            update, rank, counts = (self._resumed[key] for key in ("update", "rank", "counts"))
            place, self._resumed = Place(update, state, best, tuple(rank), counts, place.rows), None
        every = max(trainer.updates / trainer.validations, 2.0)
        every = min(every, max(_REPORT_STEPS / trainer.steps_an_update, trainer.updates / 200, 1.0))
        save_at = time.monotonic() + SAVE_EVERY
        try:
            while place.update < trainer.updates:
                state, counts, figures = trainer.advance(place.state, place.update)
                total = Counter(place.counts)
                total.update({key: float(value) for key, value in counts.items()})
                self._require_sound(total, figures, place)
                after = place._replace(update=place.update + 1, state=state, counts=dict(total))
                due = (
                    after.update // every > place.update // every and after.update > trainer.warm_up
                )
                if due or after.update == trainer.updates:
                    after = self._report(name, trainer, after, figures)
                place = after
                if (now := time.monotonic()) >= save_at:
                    self._save(place)
                    save_at = now + SAVE_EVERY * max(1.0, (time.monotonic() - now) / _QUICK_SAVE)
        except KeyboardInterrupt:
            self._save(place)
            raise
        return place

    def _require_sound(
        self, counts: Mapping[str, float], figures: Mapping[str, Any], last: Place
    ) -> None:
        if counts["diverged"] >= max(20, 0.25 * counts["episodes"]):
            cause = (
                f"the state, a command or the reward became NaN or infinite in "
                f"{counts['diverged']:,.0f} episodes. Look in the equations and the reward for a "
                "division by zero or the root of a negative number, give the state variables "
                "limits, or raise `substeps`; `poise check` tests the step size"
            )
        elif not all(math.isfinite(value) for value in figures.values()):
            cause = "the losses are no longer finite. Lower the learning rate, or bound the reward"
        else:
            return
        self._save(last)
        raise PoiseError(
            f"Training stopped: {cause}. The last good checkpoint is in {self._folder.path}."
        )

    def _validated(self, controller: Controller) -> Scores:
        batches = min(max(round(_VALIDATION_STEPS / (LANES * self._judge.decisions)), 2), 8)
        batches = 2 if isinstance(controller, Policy) and controller.frames else batches
        seeds = episode_seeds(self._seed, "validation", batches * LANES)
        return run_episodes(self._judge, controller, seeds)[0]

    def _report(
        self, name: str, trainer: Trainer, place: Place, figures: Mapping[str, Any]
    ) -> Place:
        """Judge the policy without its noise, keep it if it is the best, and log a row."""
        policy = jax.device_get(trainer.policy(place.state))
        scores, counts = self._validated(policy), place.counts
        metrics = {key: summary(metric, scores.failed) for key, metric in scores.metrics.items()}
        steps = place.update * trainer.steps_an_update
        row = {
            "stage": name,
            "steps": self.steps + steps,
            "seconds": time.monotonic() - self._began,
        }
        row |= {"success": scores.success_rate, **metrics}
        row["training_reward"] = counts["reward"] / max(counts["steps"], 1.0)
        row |= {f"training_{key}": counts[key] for key in ("episodes", "failed", "diverged")}
        self.rows.append(row | {key: float(value) for key, value in figures.items()})
        shown = [key for key in metrics if key.startswith("rms_")] or ["return"]
        errors = (f"{key} {quantity(metrics[key], scores.metrics[key].unit)}" for key in shown)
        self._progress(
            f"{name}: {steps:,} of {trainer.updates * trainer.steps_an_update:,} steps, "
            f"{scores.success_rate:.1%} succeed, {', '.join(errors)}"
        )
        place = place._replace(counts={}, rows=len(self.rows))
        return place._replace(best=policy, rank=scores.rank) if scores.rank > place.rank else place

    def _save(self, place: Place | None) -> None:
        record: dict[str, Any] = {"finished": self.finished, "rows": self.rows, "current": None}
        arrays: list[np.ndarray] = []
        if place is not None:
            current = {"update": place.update, "rank": place.rank, "counts": place.counts}
            record |= {"rows": self.rows[: place.rows], "current": current}
            arrays = jax.tree.leaves((place.state, place.best))
        self._folder.save_checkpoint(record, arrays)
        self._log.write()
