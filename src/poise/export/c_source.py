"""The C files of a controller."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from poise.core.units import quantity
from poise.export.arduino import library_files
from poise.export.c_program import Program
from poise.export.c_templates import about, filled
from poise.export.c_terms import Array
from poise.export.c_text import BYTES, C_TYPES, Listing, comment, literal, table
from poise.export.graph import BOOL, FLOAT, Graph, Node

# Keywords of C and C++, and the lower-case macros and headers of C's and Arduino's libraries.
_TAKEN = """
alignas alignof and asm auto bool break case catch char class compl const continue default delete
do double else enum explicit export extern false float for friend goto if inline int long mutable
namespace new not operator or private protected public register requires restrict return short
signed sizeof static struct switch template this throw true try typedef typename union unsigned
using virtual void volatile while xor errno linux unix math string stdint stdbool stdio stdlib
time signal limits features assert ctype binary wiring
poise poise_arduino poise_board poise_report poise_wire
""".split()  # noqa: SIM905
_LIBM_BYTES = {"sinf": 4400, "cosf": 500, "tanf": 4400, "powf": 1500, "tanhf": 1000, "erff": 1700}
"""Rough sizes on a Cortex-M4. Any other function counts as 400."""


class Footprint(NamedTuple):
    """Flash is an estimate for a Cortex-M4, with the self-test and libm. RAM includes the stack."""

    flash_bytes: int
    ram_bytes: int
    operations: int


def identifiers(names: Iterable[str]) -> dict[str, str]:
    """A distinct C name for each name. They are lower case, since most macros are not."""
    found: dict[str, str] = {}
    for name in names:
        plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
        plain = "_".join(re.findall(r"[a-z0-9]+", plain))
        plain = plain if plain[:1].isalpha() else f"x{plain}"
        while plain in _TAKEN or plain in found.values():
            plain += "_"
        found[name] = plain
    return found


class CSource:
    """`NAME.h` and `NAME.c` for a graph and its manifest."""

    def __init__(self, graph: Graph, manifest: Mapping[str, Any], name: str) -> None:
        self.name, self._graph, self._manifest = identifiers([name])[name], graph, manifest
        self._fields: dict[Node, Array] = {}
        structs = {
            "signals->": graph.signals,
            "self->applied.": graph.applied,
            "self->memory.": graph.memory,
        }
        for prefix, nodes in structs.items():
            for own, field in identifiers(nodes).items():
                node = nodes[own]
                self._fields[node] = Array(prefix + field, node.type, node.size, not node.shape)
        program = Program(graph, self._fields)
        results = {self._fields[graph.applied[n]]: node for n, node in graph.commands.items()}
        results |= {self._fields[graph.memory[n]]: node for n, node in graph.next_memory.items()}
        self._listing = Listing(program.stores, program.commit(results))
        self._tables: dict[str, tuple[Any, str]] = {
            array.name: (array.table, array.type) for array in self._listing.tables
        }
        self._common = {
            "name": self.name,
            "NAME": self.name.upper(),
            "period": literal(manifest["period"], FLOAT),
            "title": comment(
                f"The controller {manifest['controller']} for the rig {manifest['rig']}."
            ),
        }
        self._tests = self._test_tables()
        initial = self._initial()
        self.files = {f"{self.name}.h": self._header(), f"{self.name}.c": self._source(initial)}

    def _field(self, node: Node) -> str:
        return re.split(r"[>.]", self._fields[node].name)[-1]

    def _declared(self, node: Node) -> str:
        return f"{C_TYPES[node.type]} {self._field(node)}{f'[{node.size}]' if node.shape else ''};"

    def _header(self) -> str:
        graph, manifest = self._graph, self._manifest

        def fields(nodes: dict[str, Node], side: str) -> str:
            return "\n".join(
                f"    {self._declared(x)} /* {about(manifest[side][n])} */"
                for n, x in nodes.items()
            )

        memory = [f"        {self._declared(node)}" for node in graph.memory.values()]
        memory = ["    struct {", *memory, "    } memory;"] if memory else []
        for kind, size in self._listing.scratch.items():
            memory += [
                f"    {C_TYPES[kind]} scratch_{C_TYPES[kind].removesuffix('_t')}[{size}];"
            ] * bool(size)
        margin = manifest["delay_margin"]
        return filled(
            "controller.h",
            self._common
            | {
                "margin": ""
                if margin is None
                else f"In simulation it bore a delay of {quantity(margin, 's')}.",
                "signal_fields": fields(graph.signals, "signals"),
                "command_fields": fields(graph.applied, "commands"),
                "memory_fields": "\n".join(memory),
            },
        )

    def _assigned(self, target: str, node: Node, values: Any) -> str:
        """A line that gives a field constant values."""
        values = np.broadcast_to(values, node.shape).ravel()
        value = literal(values[0], node.type)
        if not node.shape:
            return f"    {target} = {value};"
        if (values != values[0]).any():
            self._tables[name := f"initial{len(self._tables)}"] = values, node.type
            value = f"READ_{C_TYPES[node.type].removesuffix('_t').upper()}({name}[i])"
        return (
            f"    for (int i = 0; i < {node.size}; ++i) {{\n        {target}[i] = {value};\n    }}"
        )

    def _initial(self) -> str:
        graph, commands = self._graph, self._manifest["commands"]
        values = {node: commands[name]["resting"] for name, node in graph.applied.items()}
        values |= {node: graph.initial[name] for name, node in graph.memory.items()}
        return "\n".join(
            self._assigned(self._fields[n].name, n, x) for n, x in values.items() if np.any(x)
        )

    def _possible(self) -> str:
        lines = []
        for name, node in self._graph.signals.items():
            if ends := self._manifest["signals"][name]["possible"]:
                field = ("" if node.shape else "&") + self._fields[node].name
                low, high = (literal(end, FLOAT) for end in ends)
                lines.append(f"\n        && all_within({field}, {node.size}, {low}, {high})")
        return "".join(lines)

    def _test_tables(self) -> dict[str, tuple[Any, str]]:
        test, commands = self._manifest["self_test"], self._manifest["commands"]
        steps, tables = len(test["reset"]), {"test_reset_rows": (test["reset"], BOOL)}
        for side, order in (
            ("signals", self._graph.signals),
            ("applied", commands),
            ("commands", commands),
        ):
            tables[f"test_{side}_rows"] = (
                np.hstack([np.reshape(test[side][n], (steps, -1)) for n in order]),
                FLOAT,
            )
        ranges = [
            one["high"] - one["low"]
            for one in commands.values()
            for _ in range(math.prod(one["shape"]))
        ]
        return tables | {"test_tolerance_rows": (np.multiply(ranges, test["tolerance"]), FLOAT)}

    def _source(self, initial: str) -> str:
        safe = [
            self._assigned(f"commands->{self._field(node)}", node, value)
            for name, node in self._graph.applied.items()
            if (value := self._manifest["commands"][name]["safe"]) != "hold"
        ]
        return filled(
            "controller.c",
            self._common
            | {
                "tables": "\n".join(
                    table(name, *content) for name, content in self._tables.items()
                ),
                "helpers": "\n".join(self._listing.helpers),
                "body": self._listing.body,
                "initial": initial,
                "possible": self._possible(),
                "safe": "\n".join(safe),
                "test_tables": "\n".join(
                    table(name, *content) for name, content in self._tests.items()
                ),
                "test_steps": len(self._manifest["self_test"]["reset"]),
            },
        )

    @property
    def footprint(self) -> Footprint:
        listing = self._listing
        tables = sum(
            np.size(values) * BYTES[kind] for values, kind in (self._tables | self._tests).values()
        )
        called = set(re.findall(r"\b([a-z]+f|sigmoid)\(", listing.body)) - {"fabsf", "sqrtf"}
        code = 700 + 10 * listing.instructions + sum(_LIBM_BYTES.get(name, 400) for name in called)
        fields = sum(array.size * BYTES[array.type] for array in self._fields.values())
        scratch = sum(size * BYTES[kind] for kind, size in listing.scratch.items())
        stack = 160 + 4 * min(listing.variables, 64)
        return Footprint(int(tables + code), fields + scratch + stack, listing.operations)

    def arduino_library(self) -> dict[str, str]:
        nodes = self._graph.signals, self._graph.applied
        signals, commands = ({name: self._field(x) for name, x in side.items()} for side in nodes)
        own = {f"src/{file}": text for file, text in self.files.items()}
        return library_files(self._manifest, self._common, signals, commands) | own
