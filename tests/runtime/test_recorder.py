import errno
import threading
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from benches import Scripted, make_bundle, run_with

from poise.runtime import Fault, recorder
from poise.runtime.recorder import Recorder, read_log


@pytest.fixture(autouse=True)
def _little_room(monkeypatch):
    monkeypatch.setattr(recorder, "_ROOM_BYTES", 50_000)


def test_a_log_gives_back_its_numbers_words_and_frames_even_if_cut_short(tmp_path):
    frames = np.arange(36, dtype=np.uint8).reshape(3, 2, 2, 3)
    log = Recorder(tmp_path, {"rig": "toy"})
    for k, frame in enumerate(frames):
        row = {"time": 86_400 + k / 1000, "phase": "a, b", "ball": np.array([k, np.nan])}
        log.record("steps", row | ({"image": frame, "extra": 7} if k != 1 else {}))
    log.close({"steps": 3})
    with (tmp_path / "steps.csv").open("a") as file:
        file.write("86400.003,a")
    table = (found := read_log(tmp_path)).table()
    assert table["time"].tolist() == [86_400, 86_400.001, 86_400.002]
    assert table["phase"].tolist() == ["a, b"] * 3
    np.testing.assert_array_equal(table["ball"], [[k, np.nan] for k in range(3)])
    np.testing.assert_array_equal(
        [table["image"], table["extra"]], [[0, np.nan, 1], [7, np.nan, 7]]
    )
    assert np.array_equal(found.frames("image"), frames[::2])
    assert (found.about["summary"], found.about["dropped"]) == ({"steps": 3}, 0)
    about = tmp_path / "log.json"
    about.write_text(about.read_text().replace('"version": 1', '"version": 2'))
    with pytest.raises(Fault, match="format version 2"):
        read_log(tmp_path)


def test_a_stalled_disk_drops_and_counts_rows_while_the_loop_goes_on(monkeypatch):
    make_bundle()
    disk, write = threading.Event(), recorder._Table.write
    monkeypatch.setattr(recorder._Table, "write", lambda *given: disk.wait() and write(*given))
    monkeypatch.setattr(Recorder, "breathe", lambda self: None)
    device = Scripted(lambda time: time % 1)
    device.close = disk.set
    ran = run_with(device, seconds=3)
    kept = read_log(ran.log).table()["time"]
    assert (ran.fault, ran.steps, ran.missed_deadlines) == (None, 300, 0)
    assert 50 <= len(kept) <= 51
    assert len(kept) + ran.dropped_records == 300


def test_a_full_disk_is_reported_and_the_loop_goes_on(monkeypatch):
    make_bundle()
    write, said = recorder._Table.write, []

    def filling(table, row):
        if row["time"] > 1:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(table, row)

    monkeypatch.setattr(recorder._Table, "write", filling)
    ran = run_with(Scripted(lambda time: time % 1), seconds=3, progress=said.append)
    assert (ran.fault, ran.steps) == (None, 300)
    assert 199 <= ran.dropped_records <= 250
    assert said[-1] == "The log is cut short: No space left on device."


def test_memory_does_not_grow_with_the_steps():
    make_bundle()
    used = {}

    def reading(time):
        used[time > 3] = tracemalloc.get_traced_memory()[0]
        return time % 1

    device = Scripted(reading)
    device.write = lambda commands: None
    tracemalloc.start()
    try:
        assert run_with(device, seconds=9).dropped_records == 0
    finally:
        tracemalloc.stop()
    # Keeping the 600 rows would take over 180 kB; the queue may hold 50 of them.
    assert used[True] - used[False] < 60_000


def test_logs_are_numbered_on_from_the_highest():
    Path("logs/toy-9").mkdir(parents=True)
    assert recorder.new_log_folder(None, "toy") == Path("logs/toy-10")
