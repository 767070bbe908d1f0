"""A fit and a replay as tables."""

from collections.abc import Mapping, Sequence

from poise.core.units import quantity
from poise.identify.episodes import Figure
from poise.identify.estimates import Estimate
from poise.views.tables import Table

_WORDS = {"fitted": "", "unknown": "not in the logs", "doubtful": "not to be trusted"}


def estimates_table(estimates: Mapping[str, Estimate]) -> Table:
    def row(name: str, one: Estimate) -> Sequence[str]:
        note = _WORDS.get(one.status, f"only together with {', '.join(one.with_)}")
        note = note or "at a bound" * one.at_bound
        interval = "" if one.status == "unknown" else "{:.5g} to {:.5g}".format(*one.interval)
        return name, f"{one.given:.5g}", f"{one.value:.5g}", interval, one.unit, note

    header = "parameter", "given", "fitted", "95% interval", "unit", ""
    return Table("Parameters", header, [row(*one) for one in estimates.items()])


def figures_table(figures: Mapping[str, Figure]) -> Table:
    rows = [
        [n, quantity(x.logged, x.unit), quantity(x.simulated, x.unit)] for n, x in figures.items()
    ]
    return Table(
        "Episodes, both scored from their readings", ["metric", "logged", "simulated"], rows
    )
