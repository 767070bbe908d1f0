from pathlib import Path

import numpy as np
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st

import poise
from poise.identify.logs import Expected, read_logs

_ONE = {"shape": []}
RIG = Expected(
    {
        "period": 0.01,
        "signals": {"gap": {"unit": "m", **_ONE}, "ball": {"unit": "m", "shape": [2]}},
        "commands": {"voltage": {"unit": "V", "mode": "absolute", **_ONE}},
    },
    {"gap": "m"},
    {"gap": (0.0, 0.1)},
)
TIME = np.arange(40) * 0.01
GAP, VOLTAGE = np.round(0.01 + 0.002 * np.sin(40 * TIME), 6), np.round(3 + np.cos(30 * TIME), 4)
ROWS = [
    (f"{t:.2f}", f"{gap:.6f}", f"{v:.4f}") for t, gap, v in zip(TIME, GAP, VOLTAGE, strict=True)
]


def table(header=("time", "gap", "voltage"), rows=ROWS, by=","):
    return [by.join(row) for row in (header, *rows) if row]


def read(lines, columns=(), encoding="utf-8", ending="\n"):
    Path("log.txt").write_bytes((ending.join(lines) + ending).encode(encoding))
    (log,) = read_logs(["log.txt"], RIG, columns)
    assert sum(one.logged.sum() for one in log.stretches) == log.tally.kept
    assert log.tally.total == len(lines)
    return log


def assert_clean(log):
    (stretch,) = log.stretches
    assert stretch.time - stretch.time[0] == pytest.approx(TIME, abs=1e-6)
    assert stretch.columns["gap"] == pytest.approx(GAP, abs=1e-9)
    assert stretch.columns["voltage"] == pytest.approx(VOLTAGE)


def scaled(column, factor, digits=3):
    return [
        (*x[:column], f"{float(x[column]) * factor:.{digits}f}", *x[column + 1 :]) for x in ROWS
    ]


SAVED = {
    "tabs": table(by="\t"),
    "aligned": ["  " + line for line in table(by="   ")],
    "semicolons and decimal commas": [x.replace(".", ",") for x in table(by=";")],
    "quoted decimal commas": ['"' + x.replace(".", ",") + '"' for x in table(by='","')],
    "a title, padded": ["Run 3,,", ",,", *table(), ",,", "Notes: cold coil,,"],
    "capitals, and a separator at the end": [x + "," for x in table(("TIME", " Gap", "Voltage "))],
    "units in the headings": table(
        ("t [ms]", "Gap (mm)", "voltage_V"),
        [(a[0], b[1], b[2]) for a, b in zip(scaled(0, 1e3), scaled(1, 1e3), strict=True)],
    ),
    "a row of units": table(rows=[("s", "mm", "V"), *scaled(1, 1e3)]),
    "units in the cells": table(rows=[(t, f"{x} mm", f"{v}V") for t, x, v in scaled(1, 1e3)]),
    "labels with units": [f"t={t} gap: {x} mm voltage:{v}V" for t, x, v in scaled(1, 1e3)],
    "a board's millis": table(("millis", "gap", "voltage"), scaled(0, 1e3, 0)),
    "headings in a comment": ["# a b c", "# Columns: t gap voltage", "#", *table((), by="\t")],
    "a column of text": table(("time", "gap", "voltage", "mode"), [(*x, "run") for x in ROWS]),
    "the plotter's labels": ["ready", *(f"time:{t}, gap:{gap} voltage={v}" for t, gap, v in ROWS)],
    "a monitor's prefix": [f"12:00:0{k // 20}.{k % 20:03d} -> {x}" for k, x in enumerate(table())],
    "times of day": table(
        rows=[(f"2027-01-02 23:59:{30 + float(x[0]):.2f}", *x[1:]) for x in ROWS]
    ),
    "time by another name": table(("Zeit (ms)", "gap", "voltage"), scaled(0, 1e3)),
    "newest first": table(rows=ROWS[::-1]),
    "one period for all": table(
        ("Ts", "gap", "voltage"), [("" if k else "0.01", *x[1:]) for k, x in enumerate(ROWS)]
    ),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_log_as_people_save_it_is_the_same_log(way):
    assert_clean(read(SAVED[way]))


def test_windows_endings_a_byte_order_mark_and_latin_comments_change_nothing():
    assert_clean(read(table(), encoding="utf-8-sig", ending="\r\n"))
    assert_clean(read(["# Duración: 30 s", *table()], encoding="latin-1"))


def test_a_serial_monitors_dirt_is_counted_by_reason_and_short_gaps_are_bridged():
    lines = table()
    lines[11], lines[21] = lines[11][:7], lines[21] + lines[22]
    lines[31] = lines[31].replace("0.0", "0.\ufffd", 1)
    del lines[22]
    lines[15:15] = [lines[0], "", lines[14]]
    log = read(["ets Jun  8 2016 00:22:57", "rst:0x1 (POWERON_RESET), boot:0x13, ok", *lines])
    assert log.tally.rejected == {
        **{"of text": 1, "of headings": 3, "empty": 1, "with a repeated time": 1},
        **{"cut short": 1, "run together": 1, "garbled": 1},
    }
    (stretch,) = log.stretches
    assert np.flatnonzero(~stretch.logged).tolist() == [10, 20, 21, 30]
    assert np.isnan(stretch.columns["gap"][[10, 20, 21, 30]]).all()
    assert stretch.columns["voltage"][21] == VOLTAGE[19]
    assert stretch.time == pytest.approx(TIME)
    assert "1 cut short (line 14)" in log.tally.summary()[0]


@pytest.mark.parametrize(("name", "tick", "bits"), [("micros", 1e-6, 32), ("millis", 1e-3, 16)])
def test_a_counter_that_wraps_is_unwrapped(name, tick, bits):
    counts = (np.round((TIME - 0.2) / tick).astype(int)) % 2**bits
    log = read(
        table(
            (name, "gap", "voltage"), [(str(n), *x[1:]) for n, x in zip(counts, ROWS, strict=True)]
        )
    )
    assert_clean(log)
    assert "line 22: the clock wraps" in log.tally.notes[0]


def test_a_reboot_and_a_long_gap_each_begin_a_new_run_but_a_cut_time_does_not():
    later = [(f"{float(t) + 71:.2f}", *rest) for t, *rest in ROWS]
    later[5] = ("1.05", *later[5][1:])
    log = read(table(rows=[*later[:20], *later[30:], *ROWS]))
    assert [len(one) for one in log.stretches] == [20, 10, 40]
    assert log.tally.rejected["with a stray time"] == 1
    assert "line 32: time goes back from 71.39 to 0 s; read as a reboot" in log.tally.notes[1]


def test_with_only_a_monitors_times_rows_are_evenly_spaced_and_end_at_damage():
    lines = [f"10:00:00.{k // 4 * 40:03d} -> {gap} {v}" for k, (_, gap, v) in enumerate(ROWS)]
    (stretch,) = read(lines, "gap=1,voltage=2").stretches
    assert np.diff(stretch.time) == pytest.approx(0.01, rel=0.02)
    lines[20] = lines[20][:20]
    assert [len(one) for one in read(lines, "gap=1,voltage=2").stretches] == [20, 19]


def test_columns_are_chosen_by_name_number_unit_and_formula():
    rows = [
        (t, f"{float(gap) * 1e3:.3f}", f"{float(v) * 20:.3f}", "1.5", "-2") for t, gap, v in ROWS
    ]
    lines = table(("when", "Ball gap", "pwm", "x", "y"), rows)
    log = read(
        lines, ["time=1, GAP=ball gap:mm", "voltage=(PWM - 20)/20 + #4/1.5,ball[0]=x,ball_y=y:cm"]
    )
    assert_clean(log)
    assert log.stretches[0].columns["ball"][0] == pytest.approx([1.5, -0.02])


def test_a_unit_that_follows_each_number_after_a_space_counts():
    lines = [f"{t} s {x} mm {v} V" for t, x, v in scaled(1, 1e3)]
    assert_clean(read(lines, "time=1,gap=3,voltage=5"))


def test_a_matlab_file_has_vectors_constants_matrices_and_structs():
    content = {"t": TIME, "run": {"data": np.c_[GAP, VOLTAGE / 4]}, "gain": 4, "name": "x"}
    scipy.io.savemat("log.MAT", content, appendmat=False)
    assert_clean(
        read_logs(["log.MAT"], RIG, {"gap": "run.data[0]", "voltage": "run.data[1]*gain"})[0]
    )
    Path("cut.mat").write_bytes(Path("log.MAT").read_bytes()[:300])
    with pytest.raises(poise.InputError, match="damaged"):
        read_logs(["cut.mat"], RIG)


def test_a_change_of_what_is_held_begins_a_new_run():
    rows = [(*x, "0.01" if k < 25 else "0.5") for k, x in enumerate(ROWS)]
    assert [len(x) for x in read(table(("t", "gap", "voltage", "held.gap"), rows)).stretches] == [
        25,
        15,
    ]


@pytest.mark.parametrize(
    ("lines", "columns", "message"),
    [
        (table(("time", "gap", "u")), "", "no column is called voltage.*time, gap, u"),
        (table(("time", "y", "voltage")), "", "none of the rig's readings"),
        (table(), "gep=gap", "no signal 'gep'. Did you mean 'gap'"),
        (table(), "gap=gpa", "no column 'gpa'. Did you mean 'gap'"),
        (table(), "gap=7", "no column 7. For a constant, write 7.0"),
        (table(), "gap=gap**9**9", "A formula may have"),
        (table(), "gap=gap:kg", "'kg' cannot be converted"),
        (table(), "gap=gap:m^9^9^9", "cannot be converted"),
        (
            table(("time", "gap", "voltage", "Gap"), [(*x, "0.5") for x in ROWS]),
            "",
            "could each be gap",
        ),
        (table(rows=scaled(1, 1e3)), "", "beyond the rig's limits.*Is it in SI"),
        (table(rows=scaled(0, 1e3, 0)), "", "a row every 10 s.*time=COLUMN:ms"),
        (
            table(rows=[(str(k), "1,234", "2") for k in range(9)], by=";"),
            "",
            "decimals or thousands",
        ),
        ([*table(), *table(("time", "voltage", "gap"))], "", "line 42: the columns change"),
        (table(("sample", "gap", "voltage")), "", "the first keeps rising"),
        (table(rows=[(*x[:2], "warm") for x in ROWS]), "", "no column of numbers is called volt"),
        (table(rows=[(*x[:2], "" if k else "1") for k, x in enumerate(ROWS)]), "", "fill down"),
        (table(rows=[*scaled(1, 1e3)[:9], *ROWS[9:]]), "", "far beyond the rig's limits"),
        (["just words", "and more"], "", "no rows of numbers"),
        (table(rows=ROWS[:3]), "", "in runs too short"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(lines, columns, message):
    with pytest.raises(poise.InputError, match=message):
        read(lines, columns)


def test_too_large_a_log_is_refused_unread():
    with Path("huge.csv").open("wb") as file:
        file.truncate(600_000_000)
    with pytest.raises(poise.InputError, match="the limit for a log is 500,000,000"):
        read_logs(["huge.csv"], RIG)


JUNK = st.text(st.characters(codec="utf-8", exclude_characters="\r\n0123456789"), max_size=30)


@given(
    st.sampled_from(",;\t|"),
    st.booleans(),
    st.lists(st.tuples(st.integers(0, 41), JUNK), max_size=12),
)
def test_chatter_anywhere_costs_no_row(separator, commas, junk):
    lines = [
        x.replace(".", "," if commas and separator != "," else ".") for x in table(by=separator)
    ]
    for place, text in junk:
        lines.insert(place, text)
    assert_clean(read(lines))


@given(
    st.lists(
        st.tuples(
            st.integers(0, 900), st.integers(0, 30), st.text('0123456789.,;:-e"\t\n #=', max_size=8)
        )
    )
)
def test_any_damage_gives_an_account_of_every_line_or_a_message(cuts):
    text = "\n".join(table())
    for place, length, filling in cuts:
        text = text[:place] + filling + text[place + length :]
    try:
        log = read(text.split("\n"))
    except poise.InputError as error:
        assert "log.txt" in str(error)
    else:
        assert all((np.diff(one.time) > 0).all() for one in log.stretches)
