"""Typical mistakes in a rig file: each gets a plain message that points to its line."""

import re

import pytest

import poise

OUTFLOW = "outflow = self.hole * jnp.sqrt(2 * self.gravity * state.level)"
RETURN = "return self.State(level=(inflow - outflow) / self.area)"
MISTAKES = {
    "if on a state": (OUTFLOW, "outflow = 0 if state.level < 0.1 else 1e-4", "jnp.where"),
    "builtin max": (OUTFLOW, "outflow = max(state.level, 0) * 1e-3", "jnp.maximum"),
    "math": ("jnp.sqrt(2 *", "__import__('math').sqrt(2 *", "`math`"),
    "numpy": ("jnp.sqrt(2 *", "__import__('numpy').sqrt(2 *", "NumPy cannot"),
    "caret": (OUTFLOW, "outflow = self.hole * state.level ^ 0.5", r"written \*\*"),
    "misspelt parameter": ("self.hole *", "self.whole *", "Did you mean 'hole'"),
    "misspelt variable": ("gravity * state.level", "gravity * state.levle", "Did you mean 'level'"),
    "self for state": ("gravity * state.level", "gravity * self.level", "state.level"),
    "no self": ("/ self.area", "/ area", "'area' is not defined"),
    "indexing the state": ("gravity * state.level", "gravity * state[0]", "have names"),
    "assigning to the state": (OUTFLOW, "state.level = outflow = 0", "cannot be changed"),
    "assigning to the rig": (OUTFLOW, "self.total = outflow = 0", "belongs in the rig's State"),
    "wrong shape": (
        "level=(inflow - outflow)",
        "level=jnp.ones(2)",
        r"shape \(2,\); it must be one",
    ),
    "unknown rate": ("State(level=(", "State(height=(", "no variable 'height'"),
    "unnamed rate": ("State(level=(", "State((", "by name"),
    "wrong argument": ("state, inflow):", "state, u):", r"derivative\(self, state, inflow\)"),
    "no limits": ("low=0, high=6e-4, safe=0", "safe=0", "needs its limits"),
    "reversed limits": ("low=0, high=6e-4", "low=6e-4, high=0", "reversed"),
    "unsafe safe": ("low=0, high=6e-4", "low=1e-5, high=6e-4", "needs a safe="),
    "misspelt effect": ("noise=1e-3", "nosie=1e-3", "Did you mean 'noise'"),
    "misspelt colour": ("gainsboro", "gainsbro", "Did you mean 'gainsboro'"),
    "negative noise": ("noise=1e-3", "noise=-1e-3", "level.noise must be at least 0"),
    "odd sensor period": ("delay=0.5)", "period=0.7)", "whole multiple"),
    "sensor of nothing": ("level = poise.Sensor", "depth = poise.Sensor", "no variable 'depth'"),
    "per cent": ('0.02, "m^2", vary=0.2', '0.02, "m^2", vary=20', "0.2 for 20%"),
    "text period": ("period = 0.5", 'period = "0.5"', "must be a number"),
    "goal on nothing": ('Goal("level"', 'Goal("levl"', "Did you mean 'level'"),
    "goal out of range": ('"level", 0.3,', '"level", 30,', "outside the limits"),
    "no tolerance": ("within=0.005, ", "", "within"),
    "start of nothing": ('{"level": (', '{"lvl": (', "Did you mean 'level'"),
    "start out of range": ("(0.1, 0.5)}", "(0.1, 5)}", "outside its limits"),
    "syntax": ("duration = 120", "duration = = 120", "invalid syntax"),
    "division by zero": ("/ self.area", "/ (0 * self.area)", "no finite value"),
}
ELSEWHERE = {
    "returning a list": (RETURN, "return [inflow]", "returns a list", "def derivative"),
    "returning nothing": (RETURN, "pass", "returns nothing", "def derivative"),
    "no period": ("period = 0.5", "pass", "needs a `period`", "class Tank"),
    "no duration": ("duration = 120", "pass", "needs a `duration`", "class Fill"),
    "misspelt method": ("def derivative", "def derivatives", "def derivative", "class Tank"),
    "unknown setting": (
        "duration = 120",
        "duration = 120\n    settle_time = 2",
        "'settle_by'",
        "settle_time",
    ),
    "misspelt reward": (
        "duration = 120",
        "duration = 120\n    def rewards(): ...",
        "'reward'",
        "def rew",
    ),
    "misspelt substeps": (
        "period = 0.5",
        "period = 0.5\n    substep = 4",
        "'substeps'",
        "substep =",
    ),
    "misspelt starts": ("starts = ", "start = ", "Did you mean 'starts'", "start = "),
}


@pytest.mark.parametrize("name", [*MISTAKES, *ELSEWHERE])
def test_a_mistake_is_explained_at_its_line(name, cli):
    old, new, message, *where = (MISTAKES | ELSEWHERE)[name]
    path = poise.api.new("tank")
    good = path.read_text()
    assert good.count(old) == 1
    path.write_text(bad := good.replace(old, new))
    line = bad[: bad.index(where[0]) if where else good.index(old)].count("\n") + 1

    status, _, errors = cli("train", "tank.py")
    assert status == 2
    assert re.search(f"tank.py, line {line}: .*{message}", errors), errors
    assert "racer" not in errors


def test_a_declaration_cannot_take_a_name_that_its_class_needs():
    with pytest.raises(poise.InputError, match="the name 'place' is taken"):
        type("Park", (poise.Task,), {"place": poise.Goal("distance", 0.3, within=0.01)})
