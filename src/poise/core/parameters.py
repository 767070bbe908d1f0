"""Named numbers with units and ranges, and the immutable objects that hold them."""

import copy
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, ClassVar, Self, cast

import jax

from poise.core.errors import InputError, Place, Problems, caller, unknown
from poise.core.tables import Tables

Range = tuple[float, float]


@dataclass(eq=False)
class Parameter:
    """The declaration of one setting. Make it with `parameter` or `option`."""

    default: Any
    unit: str = ""
    low: float = -math.inf
    high: float = math.inf
    vary: float = 0.0
    between: Range | None = None
    kind: type = float
    static: bool = False
    choices: tuple[Any, ...] = ()
    name: str = ""
    place: Place = field(default_factory=caller)

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = self.name or name

    def __get__(self, holder: "Described | None", owner: type) -> Any:
        return self if holder is None else holder.values[self.name]

    def checked(self, value: Any) -> Any:
        """The value as this parameter's type, if it is a possible one."""
        if self.choices and value not in self.choices:
            raise InputError(unknown(self.name, "choice", str(value), map(str, self.choices)))
        if self.kind is object:
            return value
        if self.kind in (str, bool):
            if not isinstance(value, self.kind):
                wanted = "text" if self.kind is str else "true or false"
                raise InputError(f"{self.name} must be {wanted}, not {value!r}.")
            return value
        if isinstance(value, bool) or not isinstance(value, Real):
            raise InputError(f"{self.name} must be a number, not {value!r}.")
        if not -1e38 < cast(float, value) < 1e38:
            raise InputError(f"{self.name} must be a finite number below 1e38, not {value}.")
        number = float(value)
        if self.kind is int and not number.is_integer():
            raise InputError(f"{self.name} must be a whole number, not {number:g}.")
        if not self.low <= number <= self.high:
            side, bound = ("least", self.low) if number < self.low else ("most", self.high)
            limit = "above 0" if bound == ABOVE_ZERO else f"at {side} {bound:g} {self.unit}"
            raise InputError(f"{self.name} must be {limit.strip()}, not {number:g}.")
        return self.kind(number)

    def checked_range(self, span: Any) -> Range:
        if not isinstance(span, tuple | list) or len(span) != 2:
            raise InputError(f"the range of {self.name} must be two numbers, not {span!r}.")
        low, high = (self.checked(end) for end in span)
        if low > high:
            raise InputError(f"the range of {self.name} is reversed: {low:g} is above {high:g}.")
        return low, high

    def range_about(self, value: float, fraction: float) -> Range:
        if not 0 <= fraction < 1:
            raise InputError(
                f"{self.name} varies by a fraction from 0 to below 1, such as 0.2 for 20%, "
                f"not {fraction:g}."
            )
        spread = abs(value) * fraction
        return max(value - spread, self.low), min(value + spread, self.high)


ABOVE_ZERO = 1e-30
_NEVER_ZERO = ("kg", "kg m^2", "kg*m^2", "H", "F")


def parameter(
    default: float | None,
    unit: str = "",
    *,
    vary: float = 0.0,
    between: Range | None = None,
    low: float | None = None,
    high: float = math.inf,
) -> Any:
    """Declare a physical number, which can be set, swept and randomised without recompiling.

    Each training episode draws it within the fraction `vary` of its value, or from `between`.
    Values outside `low` to `high` are refused. Without `low`, a number declared as positive
    cannot be set negative, and a mass, inertia, inductance or capacitance cannot be zero.
    """
    if low is None:
        declared = [default, *between] if isinstance(between, tuple | list) else [default]
        signed = any(isinstance(value, int | float) and value < 0 for value in declared)
        low = -math.inf if signed or default == 0 else 0.0
        low = ABOVE_ZERO if unit in _NEVER_ZERO and default != 0 else low
    return Parameter(default, unit, low, high, vary, between)


def option(
    default: Any,
    unit: str = "",
    *,
    choices: tuple[Any, ...] = (),
    low: float = -math.inf,
    high: float = math.inf,
) -> Any:
    """Declare a setting that Python may branch or loop on. Changing it recompiles."""
    return Parameter(default, unit, low, high, kind=type(default), static=True, choices=choices)


def part(default: Any = None) -> Any:
    """Declare a setting that is a Python object, and so cannot be typed on the command line."""
    return Parameter(default, kind=object, static=True)


class Described:
    """An immutable set of declared parameters, which JAX can batch and differentiate."""

    parameters: ClassVar[dict[str, Parameter]] = {}
    place: ClassVar[Place]
    values: Mapping[str, Any]
    tables: Tables

    def __init_subclass__(cls) -> None:
        for name in vars(cls).keys() & {"values", "tables", "replace", "place", "parameters"}:
            if isinstance(where := getattr(vars(cls)[name], "place", None), Place):
                raise InputError(where.says(f"the name '{name}' is taken; choose another."))
        cls.place = caller()
        cls.parameters = {
            name: declared
            for base in reversed(cls.__mro__[1:])
            for name, declared in getattr(base, "parameters", {}).items()
            if not isinstance(getattr(cls, name, None), property)  # it follows from others
        }
        for name, value in list(vars(cls).items()):
            if isinstance(value, Parameter):
                cls.parameters[name] = value
            elif name in cls.parameters:  # a plain value is a new default for an inherited one
                cls.parameters[name] = inherited = copy.copy(cls.parameters[name])
                inherited.default, inherited.place = value, cls.place.line_with(f" {name} =")
                setattr(cls, name, inherited)
        jax.tree_util.register_pytree_node(cls, cls._flatten, cls._unflatten)

    def __init__(self, **values: Any) -> None:
        checked: dict[str, Any] = {}
        with Problems() as problems:
            for name in values.keys() - self.parameters.keys():
                problems.add(unknown(type(self).__name__, "parameter", name, self.parameters))
            for name, declared in self.parameters.items():
                value = values.get(name, declared.default)
                try:
                    checked[name] = None if value is None else declared.checked(value)
                    if declared.between is not None:
                        declared.checked_range(declared.between)
                    if declared.vary:
                        declared.range_about(checked[name], declared.vary)
                except InputError as error:
                    problems.add(str(error) if name in values else declared.place.says(str(error)))
        vars(self).update(values=checked, tables=Tables({}, 0))

    def __setattr__(self, name: str, value: Any) -> None:
        raise InputError(
            f"{type(self).__name__} cannot be changed, so '{name}' cannot be assigned. "
            "What changes with time belongs in the rig's State."
        )

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(unknown(type(self).__name__, "parameter", name, self.parameters))

    def __repr__(self) -> str:
        given = (f"{name}={value}" for name, value in self.values.items() if value is not None)
        return f"{type(self).__name__}({', '.join(given)})"

    def replace(self, values: Mapping[str, Any], tables: Tables | None = None) -> Self:
        """A copy with other values, which may be traced. Names it does not have are passed over."""
        changed = object.__new__(type(self))  # `copy` would ask for members that it lacks, slowly
        vars(changed).update(vars(self))
        vars(changed)["values"] = {name: values.get(name, old) for name, old in self.values.items()}
        vars(changed)["tables"] = self.tables if tables is None else tables
        return changed

    def with_tables(self, tables: Mapping[str, Any]) -> Self:
        """A copy with one episode's tables, as `Task.prepare` gives them."""
        return self.replace({}, Tables({name: x[None] for name, x in tables.items()}, 0))

    def ranges(self) -> dict[str, Range]:
        """The range of each parameter that is declared to vary, about its present value."""
        found = {}
        for name, declared in self.parameters.items():
            if declared.between is not None:
                found[name] = declared.checked_range(declared.between)
            elif declared.vary:
                found[name] = declared.range_about(self.values[name], declared.vary)
        return found

    def _flatten(self) -> tuple[list[Any], tuple[Any, ...]]:
        declared = self.parameters.items()
        leaves = [self.values[name] for name, one in declared if not one.static]
        return leaves, tuple(self.values[name] for name, one in declared if one.static)

    @classmethod
    def _unflatten(cls, options: tuple[Any, ...], leaves: Any) -> Self:
        sources = {True: iter(options), False: iter(leaves)}
        values = {name: next(sources[one.static]) for name, one in cls.parameters.items()}
        rebuilt = object.__new__(cls)
        vars(rebuilt).update(values=values, tables=Tables({}, 0))
        return rebuilt
