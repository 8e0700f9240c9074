"""Every operation, with its compound stopped or its connection broken at each request in turn."""

import errno
import itertools

import pytest
from operations import EXTRAS, OPERATIONS, QUIET, assert_done, look_around, perform, prepare
from writing import MODES, cases, errors_of

from rig import ALWAYS


def sweep(share, relay, mount, operation, options, set_trap, loses_first_reply=False):
    """Returns how many steps there were. Each has a new mount, which has learnt no caution."""
    for nth in itertools.count(1):
        print(f"request {nth} is struck")
        prepare(share)
        mnt = mount(*options, *QUIET)
        look_around(mnt)
        relay.clear()
        set_trap(nth)
        errors = errors_of((perform, mnt, operation))
        relay.resume()
        counts = relay.counts()
        if errors and nth == 1 and loses_first_reply:
            # Nobody can say who has made the file, so O_EXCL cannot succeed.
            assert (errors, (share / "dir/new").read_bytes()) == ({errno.EIO}, b"")
        else:
            assert not errors
            assert_done(mnt, operation)
        mnt.unmount()
        if not counts.trapped:
            return nth - 1


STOPS = [
    ("copy", "writeback", "rest"),
    ("copy", "writeback", "part"),
    ("protect", "", "part"),
    ("append", "", "part"),
    ("replace", "", "rest"),
    ("unlink", "", "part"),
]


@pytest.mark.smb2
@pytest.mark.parametrize(
    ("operation", "mode", "failing"), cases(STOPS, OPERATIONS | EXTRAS, MODES, ["part", "rest"])
)
def test_a_stopped_compound_is_finished(share, relay, mount, operation, mode, failing):
    def set_trap(nth):
        relay.stop_compound(failing, nth=nth)

    steps = sweep(share, relay, mount, operation, [mode], set_trap)
    # The requests for a large file that stays open need no compound.
    assert steps > 0 or (operation, mode) == ("large", "")


@pytest.mark.smb2
@pytest.mark.parametrize(
    ("mode", "command"), [("writeback", "FLUSH"), ("writeback", "SET_INFO"), ("", "SET_INFO")]
)
def test_what_came_before_the_stop_is_not_sent_again(share, relay, mount, mode, command):
    prepare(share)
    mnt = mount(mode, *QUIET)
    relay.stop_compound("rest", command)
    perform(mnt, "copy")
    assert_done(mnt, "copy")
    counts = relay.counts()
    assert (counts.trapped, counts["WRITE"]) == (1, 1)


@pytest.mark.smb2
@pytest.mark.parametrize(
    ("command", "failing"),
    cases([("WRITE", "rest")], ["READ", "WRITE", "FLUSH", "SET_INFO"], ["part", "rest"]),
)
def test_a_server_that_always_stops_there_is_still_served(share, relay, mount, command, failing):
    relay.stop_compound(failing, command, count=ALWAYS)
    for operation in ("copy", "replace", "read"):
        prepare(share)
        mnt = mount("writeback", *QUIET)
        perform(mnt, operation)
        assert_done(mnt, operation)
        mnt.unmount()
    assert relay.counts().trapped


BREAKS = [
    ("copy", "writeback", "after", ""),
    ("append", "", "after", ""),
    ("replace", "", "after", ""),
    ("mkdir", "", "after", ""),
]


@pytest.mark.parametrize(
    ("operation", "mode", "when", "options"),
    cases(BREAKS, OPERATIONS, MODES, ["before", "after"], ["", "nocompound"]),
)
def test_a_broken_connection_changes_nothing(share, relay, mount, operation, mode, when, options):
    def set_trap(nth):
        relay.break_connection(when, nth=nth)

    loses_reply = when == "after" and not mode
    assert sweep(share, relay, mount, operation, [mode, options], set_trap, loses_reply) > 0


@pytest.mark.smb2
@pytest.mark.parametrize(
    ("operation", "mode", "when"),
    cases(
        [("link", "", "after"), ("punch", "writeback", "after")], EXTRAS, MODES, ["before", "after"]
    ),
)
def test_a_broken_connection_changes_no_link_label_or_hole(
    share, relay, mount, operation, mode, when
):
    def set_trap(nth):
        relay.break_connection(when, nth=nth)

    assert sweep(share, relay, mount, operation, [mode], set_trap) > 0
