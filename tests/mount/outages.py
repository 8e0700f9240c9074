"""What the tests of outages share."""

import contextlib
import time

import pytest

TIMEOUT = 3
SHORT = f"timeout={TIMEOUT}"
# No test waits this out: a call that ends under it has not waited for the timeout.
LONG = "timeout=100"
# What a busy machine may add to a bound.
SLACK = 4


def take_down(relay):
    relay.refuse()
    relay.reset()


OUTAGES = {"down": take_down, "silent": lambda relay: relay.silence()}
both_outages = pytest.mark.parametrize("outage", OUTAGES.values(), ids=OUTAGES)


@contextlib.contextmanager
def within(seconds):
    start = time.monotonic()
    yield
    assert time.monotonic() - start < seconds
