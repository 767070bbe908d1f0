"""Results on standard output, and everything else on standard error."""

import json
import shutil
import sys
import textwrap
import time
from collections.abc import Iterable
from typing import Any

_STARTED = time.monotonic()


def progress(message: str) -> None:
    print(f"[{time.monotonic() - _STARTED:5.1f} s] {message}", file=sys.stderr, flush=True)


def print_json(value: Any) -> None:
    print(json.dumps(value, allow_nan=False))


def print_findings(findings: Iterable[Any], verdict: str) -> None:
    width = min(shutil.get_terminal_size((100, 24)).columns, 120)
    for level, topic, text in findings:
        head = f"{level:8}{topic:17}"
        for index, line in enumerate(text.splitlines()):
            first = " " * len(head) if index else head
            print(
                textwrap.fill(line, width, initial_indent=first, subsequent_indent=" " * len(head))
            )
    print("\n" + textwrap.fill(verdict, width))


def print_tables(tables: Iterable[Any], lines: Iterable[str] = ()) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    # A long line that the terminal wraps is better than a figure cut short.
    console = Console(markup=False, emoji=False, highlight=False, width=1000)
    for title, header, rows in tables:
        table = Table(*header, box=box.SIMPLE_HEAD, show_header=bool(header), show_edge=False)
        table.padding = (0, 1, 0, 0)
        for row in rows:
            table.add_row(*row)
        console.print(title, style="bold")
        console.print(table, "")
    for line in lines:
        console.print(line)
