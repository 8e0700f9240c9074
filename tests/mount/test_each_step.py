"""Every operation, with its compound stopped or its connection broken at each request in turn."""

import contextlib
import errno
import itertools
import os
import shutil
from functools import partial

import pytest
from operations import (
    EXTRAS,
    LARGE,
    NEW,
    OLD,
    OPERATIONS,
    QUIET,
    assert_done,
    look_around,
    perform,
    prepare,
)
from statuses import FILE_NOT_AVAILABLE, UNEXPECTED_IO_ERROR
from writing import MODES, both_modes, cases, errors_of, opened, snapshot, uploaded

from rig import ALWAYS, client, wait_until
from rig.locker import EXCLUSIVE, SHARED, UNLOCKED
from rig.relay import SYMLINK

BREAKING = ["before", "after"]
STOPPING = ["part", "rest"]
FAULTS = [*BREAKING, "rest", pytest.param("busy", marks=pytest.mark.smb2), "error"]
MIB = 1 << 20


class Step:
    """One request to strike."""

    def __init__(self, relay, fault, command, nth):
        self.relay, self.fault, self.command, self.nth = relay, fault, command, nth
        self.is_struck = self.has_failed = False

    def set_trap(self):
        if self.fault in BREAKING:
            self.relay.break_connection(self.fault, self.command, self.nth)
        elif self.fault in STOPPING:
            self.relay.stop_compound(self.fault, self.command, self.nth)
        else:
            status = FILE_NOT_AVAILABLE if self.fault == "busy" else UNEXPECTED_IO_ERROR
            self.relay.fail_with(status, self.command, self.nth)

    @contextlib.contextmanager
    def armed(self, eio_after=()):
        """Only the server's own error may reach the program, and EIO after those faults."""
        self.relay.clear()
        self.set_trap()
        try:
            yield
        except OSError as error:
            if error.errno != errno.EIO or self.fault not in ("error", *eio_after):
                raise
            self.has_failed = True
        self.relay.resume()
        self.is_struck = self.relay.counts().trapped > 0
        assert self.is_struck or not self.has_failed

    def ask(self, question):
        """The answer, from a second try if the first may fail and does."""
        with self.armed():
            return question()
        return question()


def steps(relay, fault):
    """Each request in turn. The relay's "ANY" leaves out IOCTL."""
    struck = 0
    for command in ("ANY", "IOCTL"):
        for nth in itertools.count(1):
            print(f"request {nth} of {command} is struck")
            step = Step(relay, fault, command, nth)
            yield step
            if not step.is_struck:
                break
            struck += 1
    assert struck or fault in STOPPING, "only a call that needs no compound escapes"


def sweep(share, relay, mount, operation, options, fault):
    """Returns how many steps were struck. Each has a new mount, which has learnt no caution."""
    struck = 0
    for step in steps(relay, fault):
        prepare(share)
        mnt = mount(*options, *QUIET)
        look_around(mnt)
        loses_first_reply = (fault, options[0], step.command, step.nth) == ("after", "", "ANY", 1)
        with step.armed(eio_after=[fault] * loses_first_reply):
            perform(mnt, operation)
        if step.has_failed:
            # Nobody can say who has made the file, so O_EXCL cannot succeed.
            assert (share / "dir/new").read_bytes() == b""
        else:
            assert_done(mnt, operation)
        mnt.unmount()
        struck += step.is_struck
    return struck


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
    ("operation", "mode", "failing"), cases(STOPS, OPERATIONS | EXTRAS, MODES, STOPPING)
)
def test_a_stopped_compound_is_finished(share, relay, mount, operation, mode, failing):
    struck = sweep(share, relay, mount, operation, [mode], failing)
    # The requests for a large file that stays open need no compound.
    assert struck or (operation, mode) == ("large", "")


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
    cases([("WRITE", "rest")], ["READ", "WRITE", "FLUSH", "SET_INFO"], STOPPING),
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
    cases(BREAKS, OPERATIONS, MODES, BREAKING, ["", "nocompound"]),
)
def test_a_broken_connection_changes_nothing(share, relay, mount, operation, mode, when, options):
    assert sweep(share, relay, mount, operation, [mode, options], when)


@pytest.mark.smb2
@pytest.mark.parametrize(
    ("operation", "mode", "when"),
    cases([("link", "", "after"), ("punch", "writeback", "after")], EXTRAS, MODES, BREAKING),
)
def test_a_broken_connection_changes_no_link_label_or_hole(
    share, relay, mount, operation, mode, when
):
    assert sweep(share, relay, mount, operation, [mode], when)


def each_fault(test):
    return pytest.mark.full(pytest.mark.parametrize("fault", FAULTS)(test))


@pytest.fixture
def holders(share, relay, mount, lockers):
    """For each step, a new file on a new mount, and a program that has it open."""

    def each(fault, *options):
        for number, step in enumerate(steps(relay, fault)):
            name = f"file{number}"
            share.write(name, OLD)
            mnt = mount(*options, *QUIET)
            yield step, name, lockers(mnt / name)
            mnt.unmount()

    return each


def is_locked(windows, name):
    handle = windows.open(name, client.READ_DATA | client.WRITE_DATA)
    status = windows.ask(client.lock(handle, 0, 10))[0].status
    windows.ask(client.close(handle))
    return status != 0


@pytest.mark.smb2
@each_fault
@pytest.mark.parametrize("leases", ["", "nolease"])
def test_a_lock_holds(share, holders, make_client, leases, fault):
    windows = make_client()
    for step, name, holder in holders(fault, leases):
        assert step.ask(partial(holder.lock, EXCLUSIVE, 0, 10))
        assert is_locked(windows, name)
        holder.pwrite(b"patch", 0)
        assert holder.lock(UNLOCKED, 0, 10)
        assert (share / name).read_bytes() == b"patch" + OLD[5:]
        assert not is_locked(windows, name)
        holder.close()


@pytest.mark.smb2
@each_fault
@pytest.mark.parametrize("leases", ["", "nolease"])
def test_a_flock_holds(server, share, make_relay, mount, lockers, holders, leases, fault):
    other = mount("actimeo=0", relay=make_relay(server))
    for step, name, holder in holders(fault, leases):
        assert step.ask(partial(holder.flock, EXCLUSIVE))
        rival = lockers(other / name)
        assert not rival.flock(SHARED)
        holder.pwrite(NEW, 0)
        assert holder.flock(UNLOCKED) and rival.flock(SHARED)
        assert rival.pread(len(NEW), 0) == (share / name).read_bytes() == NEW
        holder.close()


@pytest.mark.smb2
@each_fault
@both_modes
def test_an_unlock_sends_the_writes_or_fails(share, holders, make_client, mode, fault):
    windows = make_client()
    for step, name, holder in holders(fault, mode, "nolease"):
        assert holder.lock(EXCLUSIVE, 0, 10)
        with step.armed(eio_after=BREAKING):
            holder.pwrite(NEW, 0)
            assert holder.lock(UNLOCKED, 0, 10)
        assert (share / name).read_bytes() in (NEW, OLD if step.has_failed else NEW)
        wait_until(lambda name=name: not is_locked(windows, name), what="the lock goes")
        assert errors_of((holder.close,)) <= ({errno.EIO} if step.has_failed else set())


@pytest.mark.smb2
@each_fault
@both_modes
def test_a_lease_break_keeps_the_lock_or_fails_its_holder(share, holders, make_client, mode, fault):
    windows = make_client()
    for step, name, holder in holders(fault, mode):
        assert holder.lock(EXCLUSIVE, 0, 10)
        holder.pwrite(NEW, 0)
        seen = NEW
        with step.armed(eio_after=BREAKING):
            was_locked = is_locked(windows, name)
            seen = holder.pread(len(NEW), 0)
        if not was_locked and not step.has_failed:
            # The other client can learn of the break before the mount does.
            wait_until(partial(errors_of, (holder.pread, 1, 0)), 5, "the holder is told")
        errors = errors_of((holder.lock, UNLOCKED, 0, 10), (holder.close,))
        assert errors <= ({errno.EIO} if step.is_struck else set())
        # Writes that the server has refused are dropped, and their writer is told.
        assert {seen, (share / name).read_bytes()} <= {NEW, OLD if errors else NEW}


def copy_all(source, target):
    while os.copy_file_range(source, target, len(LARGE)):
        pass


@each_fault
@both_modes
def test_a_copy_by_the_server_is_whole(share, relay, mount, mode, fault):
    def copy(top):
        with opened(top / "source", os.O_RDONLY) as source, opened(top / "copy") as target:
            errors = errors_of((copy_all, source, target))
            assert not errors or (fault, errors) == ("error", {errno.EIO}), "a break fails no copy"
        if errors:
            raise OSError(errno.EIO, "the copy failed")

    for step in steps(relay, fault):
        shutil.rmtree(share / "dir", ignore_errors=True)
        share.write("dir/source", LARGE)
        mnt = mount(mode, *QUIET)
        assert os.listdir(mnt / "dir") == ["source"]
        with step.armed(eio_after=() if mode else BREAKING):
            copy(mnt / "dir")
        if step.has_failed:
            copy(mnt / "dir")
        uploaded(mnt)
        for top in (share / "dir", mnt / "dir"):
            assert snapshot(top) == {"source": LARGE, "copy": LARGE}
        mnt.unmount()


@pytest.mark.smb2
@each_fault
def test_a_symlink_keeps_its_target(share, relay, mount, fault):
    share.write("link", b"")
    relay.make_reparse_point("link", SYMLINK, "real/file")
    for step in steps(relay, fault):
        mnt = mount(*QUIET)
        assert step.ask(partial(os.readlink, mnt / "link")) == "real/file"
        mnt.unmount()


@each_fault
def test_df_tells_the_size_of_the_share(share, relay, mount, fault):
    disk = os.statvfs(share.path)
    for step in steps(relay, fault):
        mnt = mount(*QUIET)
        seen = step.ask(partial(os.statvfs, mnt))
        assert abs(seen.f_blocks * seen.f_frsize - disk.f_blocks * disk.f_frsize) < MIB
        mnt.unmount()


@pytest.mark.smb2
@each_fault
def test_no_data_is_taken_for_a_hole(share, relay, mount, fault):
    def find_data(path):
        with opened(path, os.O_RDONLY) as fd:
            start = os.lseek(fd, 0, os.SEEK_DATA)
            return start, os.lseek(fd, start, os.SEEK_HOLE), os.pread(fd, len(NEW), 20 * MIB)

    with opened(share / "image") as fd:
        os.ftruncate(fd, 40 * MIB)
        os.pwrite(fd, NEW, 20 * MIB)
    for step in steps(relay, fault):
        mnt = mount(*QUIET)
        found = step.ask(partial(find_data, mnt / "image"))
        # If the server fails to tell the holes, everything counts as data.
        is_untold = fault == "error" and step.is_struck and found == (0, 40 * MIB, NEW)
        assert is_untold or found == (20 * MIB, 20 * MIB + 65536, NEW)
        mnt.unmount()


@pytest.mark.smb2
@pytest.mark.share_conf("vfs objects = shadow_copy2", "shadow:snapdirseverywhere = yes")
@each_fault
def test_a_snapshot_never_shows_the_present(share, relay, mount, fault):
    time = "@GMT-2024.01.02-03.04.05"
    share.write(f".snapshots/{time}/dir/file", OLD)
    share.write("dir/file", NEW)
    share.write("dir/today", NEW)
    for step in steps(relay, fault):
        mnt = mount(f"snapshot={time}", *QUIET)
        assert step.ask(partial(snapshot, mnt / "dir")) == {"file": OLD}
        mnt.unmount()
