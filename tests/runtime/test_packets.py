"""The two implementations of the wire format, held against each other."""

import subprocess

import pytest
from boards import FIRMWARE, MOCKS, QUIET, SANITISERS, core, run
from exports import needs
from hypothesis import example, given, settings
from hypothesis import strategies as st

from poise.runtime.packets import MAX_PAYLOAD, Decoder, Frame, encoded

awkward = st.lists(st.sampled_from(b"\xc0\xdb\xdc\xdd\x00\x01"), max_size=12).map(bytes)


def frames(longest=MAX_PAYLOAD):
    full = st.sampled_from([bytes(longest), b"\xdb" * longest])
    numbers = (st.integers(0, 2**bits - 1) for bits in (8, 16, 32))
    return st.builds(Frame, *numbers, st.binary(max_size=longest) | awkward | full)


@st.composite
def damaged(draw):
    whole = draw(frames().map(encoded))
    start = draw(st.integers(0, len(whole)))
    return whole[:start] + draw(awkward) + whole[start + draw(st.integers(0, 2)) :]


streams = st.lists(
    frames().map(encoded)
    | frames(MAX_PAYLOAD + 1).map(encoded)
    | frames().map(lambda frame: encoded(frame, version=2))
    | damaged()
    | awkward
    | st.binary(max_size=300),
    max_size=6,
).map(b"".join)


@pytest.fixture(scope="module")
def through_c(tmp_path_factory):
    program = tmp_path_factory.mktemp("echo") / "echo"
    run("cc", *SANITISERS, f"-I{FIRMWARE / 'src'}", MOCKS / "echo.c", *core(), "-o", program)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([program], **pipes, text=True, env=QUIET) as process:

        def echo(stream):
            print(stream.hex(), file=process.stdin, flush=True)
            again, corrupt = process.stdout.readline().split()
            return bytes.fromhex(again[1:]), int(corrupt)

        yield echo


def test_the_format_is_as_documented(root):
    frame = encoded(Frame(ord("o"), 258, 0xC0, b"\x00\x00\x80\x3f"))
    assert frame.hex(" ") in (root / "docs/firmware.md").read_text()


@needs("cc")
@settings(max_examples=100)
@given(streams, st.integers(1, 300))
@example(b"\xdb" * 600 + b"\xc0", 7)
def test_python_and_c_find_the_same_frames_in_any_bytes(through_c, stream, piece):
    decoder = Decoder()
    cut = [stream[start : start + piece] for start in range(0, len(stream), piece)]
    found = [frame for part in cut for frame in decoder.frames(part)]
    assert through_c(stream) == (b"".join(map(encoded, found)), decoder.corrupt)


@given(st.binary(max_size=300), frames())
def test_a_frame_is_found_after_any_noise(noise, frame):
    assert Decoder().frames(noise + encoded(frame))[-1] == frame


def test_every_flipped_bit_is_caught():
    whole = encoded(Frame(1, 2, 3, bytes(range(180, 230))))
    for bit in range(8, 8 * len(whole) - 8):
        decoder, flipped = Decoder(), bytearray(whole)
        flipped[bit // 8] ^= 1 << bit % 8
        assert not decoder.frames(bytes(flipped))
        assert decoder.corrupt
