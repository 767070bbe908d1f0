"""The parts of a self-contained HTML page. Text stays text."""

import base64
from collections.abc import Iterable, Sequence
from html import escape

from poise.views.tables import Table

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; margin: 2em auto; max-width: 84em; padding: 0 1em }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { border-bottom: 1px solid #ddd; padding: 0.2em 0.9em; text-align: left }
img { max-width: 100% }
"""


def paragraphs(lines: Iterable[str]) -> list[str]:
    return [f"<p>{escape(line)}</p>" for line in lines]


def table(content: Table) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    body = "\n".join([row("th", content.header), *(row("td", cells) for cells in content.rows)])
    return f"<h2>{escape(content.title)}</h2>\n<table>\n{body}\n</table>"


def picture(title: str, kind: str, content: bytes) -> str:
    data = base64.b64encode(content).decode()
    return f'<h2>{title}</h2>\n<img alt="{title}" src="data:image/{kind};base64,{data}">'


def page(title: str, parts: Iterable[str]) -> bytes:
    head = [
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
        f"<title>{escape(title)}</title>",
        f"<style>{_STYLE}</style>\n<h1>{escape(title)}</h1>",
    ]
    return "\n".join([*head, *parts, "</html>\n"]).encode()
