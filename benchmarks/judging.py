"""What the acceptance benchmarks share."""

import sys
import tempfile
import time

from measuring import machine

import poise

JUDGING_SEED = 2027
missed = []
_scratch = tempfile.TemporaryDirectory()


def require(condition, target):
    if not condition:
        missed.append(target)


def judged(rig, *controllers, **options):
    return poise.evaluate(rig, *controllers, seed=JUDGING_SEED, **options).results


def trained(rig, **options):
    """A finished run, and the seconds that it took."""
    began, out = time.monotonic(), tempfile.mkdtemp(dir=_scratch.name)
    return poise.train(rig, out=out, episodes=1, margins=False, **options), time.monotonic() - began


def main(*parts):
    """Run the parts that the command line names, or all, and exit with 1 if a target is missed."""
    named = {part.__name__: part for part in parts}
    machine()
    for name in sys.argv[1:] or named:
        named[name]()
    sys.exit(f"\nMissed: {'; '.join(missed)}" if missed else 0)
