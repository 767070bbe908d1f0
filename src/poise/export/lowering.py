"""From a controller's traced step to the graph."""

import inspect
import re
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal

from poise.control.problem import Problem
from poise.core.controller import BRIEFING, Controller
from poise.core.errors import InputError, Place, is_users, users_code
from poise.export.graph import Builder, Graph, Node, type_of
from poise.export.lookups import ALL_RULES
from poise.export.rules import Unsupported, along
from poise.learn.networks import LAYERS

MAX_NODES = 50_000
_CALLS = (
    "jit",
    "pjit",
    "closed_call",
    "core_call",
    "custom_jvp_call",
    "custom_vjp_call",
    "checkpoint",
    "remat2",
)
_WRAPS_AROUND = ("add", "sub", "mul", "neg", "integer_pow", "reduce_sum", "dot_general", "cumsum")
_ADVICE = {
    "while": " Give the loop a fixed count, with a Python `for` or `jax.lax.scan`.",
    "sort": " A median of three is jnp.clip(a, jnp.minimum(b, c), jnp.maximum(b, c)).",
}


class _Lowering:
    def __init__(self) -> None:
        self.builder = Builder()
        self._place: Place | None = None

    def run(self, closed: Any, arguments: Sequence[Any]) -> list[Node]:
        """The results of a jaxpr, with or without its constants."""
        jaxpr, lift = getattr(closed, "jaxpr", closed), self.builder.lift
        values = dict(zip(jaxpr.constvars, map(lift, getattr(closed, "consts", ())), strict=True))
        values |= zip(jaxpr.invars, arguments, strict=True)

        def read(atom: Any) -> Node:
            kind = type_of(atom.aval.dtype)
            return lift(atom.val, kind) if isinstance(atom, Literal) else values[atom]

        outer = self._place, self.builder.origin, self.builder.in_network
        for equation in jaxpr.eqns:
            self._locate(equation, *outer)
            results = self._apply(equation, [read(atom) for atom in equation.invars])
            values |= zip(equation.outvars, results, strict=True)
            if len(self.builder.nodes) > MAX_NODES:
                raise self._refusal(f"this unrolls to over {MAX_NODES:,} operations, the limit.")
        self._place, self.builder.origin, self.builder.in_network = outer
        return [read(atom) for atom in jaxpr.outvars]

    def _locate(self, equation: Any, place: Place | None, origin: str, in_network: bool) -> None:
        """Note an equation's source. JAX caches traces, so that of an enclosing call wins."""
        source = equation.source_info
        frames = source.traceback.frames if source.traceback else []
        own = []
        for frame in frames:
            if frame.file_name == __file__:
                break
            if is_users(frame.file_name) or re.search(
                r"[/\\]poise[/\\](control|learn)[/\\]", frame.file_name
            ):
                own.append(frame)
        users = [
            Place(frame.file_name, frame.line_num) for frame in own if is_users(frame.file_name)
        ]
        self._place = place or next(iter(users), None)
        self.builder.origin = origin or (own[0].function_name.partition(".<")[0] if own else "")
        self.builder.in_network = in_network or LAYERS in str(source.name_stack)

    def _refusal(self, reason: str) -> InputError:
        return InputError(
            self._place.says(reason) if self._place else reason[0].upper() + reason[1:]
        )

    def _apply(self, equation: Any, operands: list[Node]) -> list[Node]:
        name, given, b = equation.primitive.name, equation.params, self.builder
        kinds = [variable.aval for variable in equation.outvars]
        if name.startswith("debug_"):
            return []
        if any(
            getattr(kind.dtype, "kind", "?") not in "biuf" for kind in kinds
        ):  # complex, or a key
            raise self._refusal(
                f"the operation '{name}' cannot be exported: it gives {kinds[0].dtype}."
            )
        if name in _CALLS:
            return self.run(given.get("jaxpr") or given["call_jaxpr"], operands)
        if not any(kind.size for kind in kinds):
            return [b.lift(np.zeros(kind.shape, kind.dtype)) for kind in kinds]
        if "callback" not in name and all(operand.op == "constant" for operand in operands):
            known = [
                np.asarray(x.detail, atom.aval.dtype)
                for x, atom in zip(operands, equation.invars, strict=True)
            ]
            results = equation.primitive.bind(*known, **given)
            return [
                b.lift(x) for x in (results if equation.primitive.multiple_results else [results])
            ]
        if name == "cond":
            branches = [self.run(branch, operands[1:]) for branch in given["branches"]]
            return [
                ALL_RULES["select_n"](b, kind.shape, operands[0], *cases) if kind.size else cases[0]
                for kind, *cases in zip(kinds, *branches, strict=True)
            ]
        if name == "scan":
            return self._unrolled(equation, operands)
        if name not in ALL_RULES:
            raise self._refusal(
                f"the operation '{name}' cannot be exported.{_ADVICE.get(name, '')}"
            )
        try:
            if name in _WRAPS_AROUND and kinds[0].dtype.itemsize < 4:
                raise Unsupported(f"in {kinds[0].dtype}")
            results = ALL_RULES[name](b, kinds[0].shape, *operands, **given)
        except Unsupported as use:
            raise self._refusal(f"the operation '{name}' {use} cannot be exported.") from None
        results = results if equation.primitive.multiple_results else [results]
        return [b.expand(x, kind.shape) for x, kind in zip(results, kinds, strict=True)]

    def _unrolled(self, equation: Any, operands: list[Node]) -> list[Node]:
        b, given, body = self.builder, equation.params, equation.params["jaxpr"]
        inner = getattr(body, "jaxpr", body)
        # What is scanned over or stacked has one more axis outside the loop than inside it.
        whole = sum(
            len(x.shape) == v.aval.ndim for x, v in zip(operands, inner.invars, strict=True)
        )
        carried = sum(
            x.aval.ndim == v.aval.ndim for x, v in zip(equation.outvars, inner.outvars, strict=True)
        )
        fixed, carry, scanned = (
            operands[: whole - carried],
            operands[whole - carried : whole],
            operands[whole:],
        )
        rows = {}
        for index in range(given["length"])[:: -1 if given["reverse"] else 1]:
            slices = [
                b.reshape(along(b, x, 0, range(index, index + 1)), x.shape[1:]) for x in scanned
            ]
            results = self.run(body, [*fixed, *carry, *slices])
            carry, rows[index] = (
                results[:carried],
                [b.reshape(x, (1, *x.shape)) for x in results[carried:]],
            )
        return carry + [
            b.concat(column, 0) for column in zip(*(rows[k] for k in sorted(rows)), strict=True)
        ]


def named_memory(memory: Any) -> dict[str, np.ndarray]:
    """The memory's arrays in order, each under a name that follows from its place."""
    named: dict[str, np.ndarray] = {}
    for path, leaf in jax.tree.leaves_with_path(jax.tree.map(jnp.asarray, memory)):
        name = "_".join(re.findall(r"\w+", jax.tree_util.keystr(path))) or "value"
        named[name if name not in named else f"{name}_{len(named)}"] = np.asarray(leaf)
    return named


def lower_step(
    step: Callable[[Any, Any, Any], tuple[Any, Any]],
    memory: Any,
    signals: dict[str, tuple[int, ...]],
    commands: dict[str, tuple[int, ...]],
) -> Graph:
    """The graph of `step(memory, signals, applied)`, from the first memory and the shapes."""
    structure: Any = jax.tree.structure(memory)
    initial = named_memory(memory)

    def flat_step(leaves: list[Any], readings: list[Any], applied: list[Any]) -> list[Any]:
        named = dict(zip(signals, readings, strict=True)), dict(zip(commands, applied, strict=True))
        after, wanted = step(jax.tree.unflatten(structure, leaves), *named)
        kept = zip(structure.flatten_up_to(after), initial.values(), strict=True)
        return [wanted[name] for name in commands] + [
            jnp.asarray(new, old.dtype) for new, old in kept
        ]

    shapes = [
        [jax.ShapeDtypeStruct(shape, np.float32) for shape in side.values()]
        for side in (signals, commands)
    ]
    with users_code():
        traced = jax.jit(flat_step).trace(list(initial.values()), *shapes).lojax.jaxpr
    lowering = _Lowering()
    b = lowering.builder
    held = {
        n: b.node("input", (), x.shape, type_of(x.dtype), f"memory.{n}") if x.size else b.lift(x)
        for n, x in initial.items()
    }
    read = {name: b.node("input", (), shape, "float32", name) for name, shape in signals.items()}
    last = {
        name: b.node("input", (), shape, "float32", f"applied.{name}")
        for name, shape in commands.items()
    }
    results = lowering.run(traced, [*held.values(), *read.values(), *last.values()])
    wanted, after = (
        dict(zip(commands, results, strict=False)),
        dict(zip(held, results[len(commands) :], strict=True)),
    )
    names = [name for name, value in initial.items() if value.size]
    held, after = ({name: side[name] for name in names} for side in (held, after))
    first = {name: initial[name].astype(held[name].type) for name in names}
    return Graph(
        read, last, held, first, wanted, after, b.needed_for([*wanted.values(), *after.values()])
    )


def signals_for(problem: Problem, controller: Controller) -> dict[str, tuple[int, ...]]:
    """What an export takes: every signal but the cameras and detectors that it does not read."""
    ignored = problem.ignored_by(controller)
    return {name: shape for name, shape in problem.signals.items() if name not in ignored}


def limited_step(
    problem: Problem, controller: Controller
) -> Callable[[Any, Any, Any], tuple[Any, Any]]:
    """The controller's step, and then the actuators' limits, as the simulator applies them."""
    rig = problem.rig
    blank: dict[str, Any] = {
        name: np.zeros(shape, np.float32) for name, shape in problem.signals.items()
    }

    def step(memory: Any, signals: Any, applied: Any) -> tuple[Any, Any]:
        told = {BRIEFING: jax.tree.map(jnp.asarray, problem.briefing)}
        memory, wanted = controller.step(memory, blank | told | signals, applied)
        commands = {}
        for name in rig.actuators:
            value = jnp.asarray(wanted[name], jnp.float32)
            # An infinite command is a fault, which clipping would pass off as full power.
            commands[name] = jnp.where(
                jnp.isfinite(value), jnp.clip(value, *rig.limits(name)), jnp.nan
            )
        return memory, commands

    return step


def lower(problem: Problem, controller: Controller) -> Graph:
    if controller.needs_truth:
        raise InputError(
            "This controller is a teacher that sees the true state, which no rig can give it."
        )
    if problem.briefing_varies:
        raise InputError(
            "An export has the task's briefing built in, and here that differs from episode to "
            f"episode. {inspect.getdoc(type(problem.task).briefing)}"
        )
    commands = {name: actuator.shape for name, actuator in problem.rig.actuators.items()}
    return lower_step(
        limited_step(problem, controller),
        controller.reset(),
        signals_for(problem, controller),
        commands,
    )
