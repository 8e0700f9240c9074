"""What the tests of writing share."""

import contextlib
import itertools
import os
from pathlib import Path

import pytest

from rig import wait_until

MODES = ["", "writeback"]
both_modes = pytest.mark.parametrize("mode", MODES, ids=["default", "writeback"])
SUCCESSIONS = {"restart": lambda mnt: mnt.restart(), "kill": lambda mnt: mnt.kill_daemon()}
both_ways = pytest.mark.parametrize("succeed", SUCCESSIONS.values(), ids=SUCCESSIONS)


def cases(quick, *axes):
    """Every combination of the axes as parameters. Those not listed in `quick` are marked full."""
    every = list(itertools.product(*axes))
    assert set(quick) <= set(every)
    return [
        pytest.param(
            *case,
            id="-".join(str(value) or "default" for value in case),
            marks=[pytest.mark.full] * (case not in quick),
        )
        for case in every
    ]


def snapshot(top):
    """Everything below `top` by relative path: the bytes of a file, None for a folder."""
    found = {}
    for name in os.listdir(top):
        path = Path(top, name)
        if path.is_dir():
            found[name] = None
            found |= {f"{name}/{below}": value for below, value in snapshot(path).items()}
        else:
            found[name] = path.read_bytes()
    return found


def uploaded(mnt):
    """The server's disk, once the mount has promised that everything is there."""
    if "writeback" in mnt.options:
        mnt.ctl("sync", mnt)
    return mnt.share.path


def conflict_copies(top):
    """The bytes of each conflict copy in a folder."""
    return [path.read_bytes() for path in sorted(Path(top).glob("*.conflict-*"))]


def holds(path, content):
    return path.exists() and path.read_bytes() == content


def is_pending(mnt, name):
    return '"pending": true' in mnt.ctl("ls", "--json", mnt / name).stdout


def wait_for_watch(mnt):
    def is_settled():
        status = mnt.status()
        return status["watch"] or status["profile"]["watch"] is False

    if "nowatch" not in ",".join(mnt.options):
        wait_until(is_settled, what="the watch is live, or has been refused")
    return mnt


def errors_of(*calls):
    """Makes each call, given as (function, *arguments), and returns the errno of all that fail."""
    found = set()
    for function, *arguments in calls:
        try:
            function(*arguments)
        except OSError as error:
            found.add(error.errno)
    return found


def assert_everywhere(mnt, expected):
    """The mount shows `expected` before and after its uploads, and the server holds just that."""
    assert snapshot(mnt) == expected
    server = uploaded(mnt)
    # A file that was removed while open goes after its last close, which nobody waits for.
    wait_until(lambda: not any(server.rglob("*.cifscache-gone-*")), what="hidden files go")
    assert snapshot(server) == expected
    assert snapshot(mnt) == expected
    status = mnt.status()
    assert (status["conflicts"], status["refused"]) == (0, 0), status["problems"]


@contextlib.contextmanager
def opened(path, flags=os.O_RDWR | os.O_CREAT):
    fd = os.open(path, flags, 0o644)
    try:
        yield fd
    finally:
        os.close(fd)


@contextlib.contextmanager
def fails_with(*numbers):
    with pytest.raises(OSError) as caught:
        yield
    assert caught.value.errno in numbers, caught.value


def break_connection(mnt, relay, which="all"):
    """Returns once the mount has noticed."""
    before = set(relay.connections())
    watches = mnt.status()["watch"]
    relay.reset(relay.connections(watch=True)[0] if which == "watch" and watches else 0)
    if not watches:
        wait_until(lambda: os.statvfs(mnt) and set(relay.connections()) - before, interval=0.1)
    else:
        wait_until(lambda: set(relay.connections(watch=True)) - before)


def go_offline(mnt, relay):
    """For a mount with a short timeout=."""
    relay.refuse()
    relay.reset()

    def has_noticed():
        with contextlib.suppress(OSError):
            os.statvfs(mnt)
        return mnt.status()["state"] == "offline"

    wait_until(has_noticed, what="the mount is offline", interval=0.1)


def go_online(mnt, relay):
    relay.resume()
    wait_until(lambda: mnt.status()["state"] == "online", 60, "it is online", interval=0.1)


def restart_offline(mnt, relay):
    """Needs no short timeout=, which a busy machine can exceed at the login."""
    mnt.unmount()
    relay.refuse()
    assert mnt.start().status()["state"] == "offline"
