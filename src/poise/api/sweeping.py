"""`poise sweep`."""

import contextlib
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from poise.api.evaluating import Progress, silent, whole_number
from poise.api.run_record import differences
from poise.api.sweep_cluster import RayWorkers
from poise.api.sweep_file import SweepFile, Variant, read_sweep
from poise.api.sweep_inputs import digests, inputs_of
from poise.api.sweep_worker import LocalWorkers, WorkerLost
from poise.api.training import require_trainable
from poise.core.compiling import cores, share_gpu
from poise.core.errors import InputError, PoiseError, Problems
from poise.core.files import read_record, write_record, write_whole
from poise.core.settings import folded
from poise.evaluation.across_seeds import Spread, spreads
from poise.learn.run_folder import KEPT, held, read_run
from poise.views.sweep_tables import sweep_csv

ATTEMPTS = 3
"""A run fails when this many workers have died under it."""
MAX_WORKERS = 512


@dataclass(frozen=True)
class Run:
    """One seed of one recipe and its settings."""

    variant: Variant
    seed: int
    run: Path
    error: str | None = None

    @property
    def label(self) -> str:
        return f"{self.variant.label}, seed {self.seed}"

    @property
    def finished(self) -> bool:
        return (self.run / "results.json").exists()


@dataclass(frozen=True)
class Swept:
    """A sweep whose every run has finished or failed."""

    sweep: Path
    results: list[Spread]
    """For each recipe and point of the grid, the baselines and then the `policy` that was kept."""
    units: dict[str, str]
    runs: list[Run]

    @property
    def failed(self) -> list[Run]:
        return [run for run in self.runs if run.error is not None]

    def as_json(self) -> dict[str, Any]:
        runs = [
            one.variant._asdict() | {"seed": one.seed, "run": str(one.run), "error": one.error}
            for one in self.runs
        ]
        results = [asdict(result) for result in self.results]
        return {"sweep": str(self.sweep), "results": results, "units": self.units, "runs": runs}


def sweep(
    file: str | Path,
    *,
    address: str | None = None,
    out: str | Path | None = None,
    workers: int | None = None,
    progress: Progress = silent,
) -> Swept:
    """Train every seed of every recipe and setting in a file, and give intervals across the seeds.

    Called again, it carries on with whatever has not finished.

    Args:
        file: A sweep's TOML file.
        address: A Ray cluster to run on, as "HOST:PORT" or "auto"; by default this machine.
        out: The sweep's folder; by default `runs/FILE-sweep`.
        workers: Runs at once; by default one for each core.
        progress: Called with a line of text as the work goes on.
    """
    share_gpu()
    with Problems() as problems:
        if workers is not None:
            with problems.noted():
                workers = whole_number("workers", workers, 1, MAX_WORKERS)
        asked = read_sweep(Path(file), problems)
        progress(f"Checking {len(asked.variants):,} combinations of recipe and settings")
        inputs = _checked(asked, problems)
    folder = Path(out or Path("runs", f"{Path(file).stem}-sweep"))
    runs = [
        Run(variant, seed, folder / variant.folder / f"seed-{seed}")
        for variant in asked.variants
        for seed in asked.seeds
    ]
    with held(folder, "sweep"):
        _begin(folder, asked, digests(inputs))
        # Seed by seed, so that workers begin by compiling different things.
        waiting = sorted((run for run in runs if not run.finished), key=lambda run: run.seed)
        if len(waiting) < len(runs):
            progress(f"{len(runs) - len(waiting):,} of {len(runs):,} runs were already finished")
        try:
            errors = _carry_out(asked, inputs, waiting, address, workers, progress)
        except KeyboardInterrupt as stop:
            stop.add_note(f"The work so far is in {folder}. To carry on, give the same command.")
            raise
        swept = _summed_up(folder, [replace(run, error=errors.get(run.run)) for run in runs])
        write_record(folder / "results.json", "sweep-results", swept.as_json())
        write_whole(folder / "results.csv", sweep_csv(swept.results, swept.units).encode())
    return swept


def _checked(asked: SweepFile, problems: Problems) -> dict[str, bytes]:
    """Check every combination as `train` would, and give the files that the runs read."""
    if not asked.common["rig"]:
        raise InputError('A sweep names its rig, as in rig = "pendulum" or rig = "tank.py".')
    with contextlib.chdir(asked.folder):
        for variant in asked.variants:
            with problems.noted():
                require_trainable(problems=problems, **asked.arguments(variant, 0))
        return inputs_of(asked)


def _begin(folder: Path, asked: SweepFile, inputs: dict[str, str]) -> None:
    """Record what all the runs share, or else hold the file to that record."""
    path, settings = folder / "sweep.json", asked.common["settings"]
    shared = asked.common | {"settings": {folded(key): x for key, x in settings.items()}}
    if path.exists():
        stored = read_record(path, "sweep", {"shared": dict, "files": dict})
        changes = differences(stored["shared"], shared)
        known = stored["files"]
        changes += [
            f"  {name} has changed" for name, x in inputs.items() if known.get(name, x) != x
        ]
        if changes:
            raise InputError(
                "\n".join([f"{folder} holds another sweep:", *changes, "Give another --out."])
            )
        inputs = known | inputs
    write_record(path, "sweep", {"shared": shared, "files": inputs})


def _carry_out(
    asked: SweepFile,
    inputs: dict[str, bytes],
    waiting: list[Run],
    address: str | None,
    workers: int | None,
    progress: Progress,
) -> dict[Path, str]:
    """Train the runs, and say why any failed."""
    if not waiting:
        return {}
    team: LocalWorkers | RayWorkers
    if address is None:
        count = min(workers or cores(), len(waiting))
        team = LocalWorkers(cores() // count, asked.folder, digests(inputs))
        progress(f"Training {len(waiting):,} runs, {count} at a time")
    else:
        team = RayWorkers(address, inputs)
        # More tasks than CPUs, so that machines that join are put to work.
        count = min(workers or 2 * team.cpus + 32, MAX_WORKERS, len(waiting))
        progress(f"Training {len(waiting):,} runs on a cluster that now has {team.cpus} CPUs")

    def attempted(run: Run, attempt: int = 1) -> str | None:
        try:
            team.train(asked.arguments(run.variant, run.seed), run.run.absolute())
        except PoiseError as error:
            return str(error)
        except WorkerLost as error:
            if attempt == ATTEMPTS:
                return f"{error}, on the last of {ATTEMPTS} attempts. Is there enough memory?"
            progress(f"{run.label}: {error}, so another carries on")
            return attempted(run, attempt + 1)
        return None

    errors = {}
    with contextlib.closing(team), ThreadPoolExecutor(count) as threads:
        try:
            jobs = {threads.submit(attempted, run): run for run in waiting}
            for done, job in enumerate(as_completed(jobs), 1):
                if (error := job.result()) is not None:
                    errors[jobs[job].run] = error
                outcome = "finished" if error is None else f"failed: {error}"
                progress(f"{done:,} of {len(waiting):,}: {jobs[job].label} {outcome}")
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
            team.stop()
    return errors


def _summed_up(folder: Path, runs: list[Run]) -> Swept:
    units: dict[str, str] = {}
    by_variant: dict[str, tuple[Variant, dict[int, list[Any]]]] = {}
    for run in runs:
        results = by_variant.setdefault(run.variant.folder, (run.variant, {}))[1][run.seed] = []
        if run.error is None:
            needs = {"results": list, "units": dict, "kept": str}
            record = read_record(run.run / "results.json", "results", needs)
            stages = read_run(run.run)["identity"]["stages"]
            units |= record["units"]
            results += [one for one in record["results"] if one["controller"] not in stages]
            kept = [one for one in record["results"] if one["controller"] == record["kept"]]
            results += [one | {"controller": KEPT} for one in kept]
    rows = [row for variant, own in by_variant.values() for row in spreads(*variant, own, KEPT)]
    return Swept(folder, rows, units, runs)
