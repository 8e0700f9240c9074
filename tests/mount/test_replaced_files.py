"""A descriptor never reads or writes another client's file that has taken its file's name."""

import errno
import os
import time

import pytest
from outages import LONG
from writing import MODES, cases, conflict_copies, errors_of, snapshot, uploaded, wait_for_watch

from rig import KB, MB, random_bytes, wait_until, write_file

FIRST, SECOND = b"our first line\n", b"our second line\n"
THEIRS = b"a file of theirs, which is longer than ours\n"
COMMANDS = {
    "rotate": "rename log log.1; put {theirs} log",
    "replace": "put {theirs} new; rename new log -f",
    "recreate": "del log; put {theirs} log",
    # What "recreate" leaves if the server uses the id again: only the time of birth tells.
    "reuse": "put {theirs} log; utimes log 2040:01:01-00:00:00 -1 -1 -1",
    "remove": "del log",
}


def take_the_name(share, how, content):
    source = share.path.parent / "theirs"
    write_file(source, content)
    for command in COMMANDS[how].format(theirs=source).split("; "):
        share.insist(command)


@pytest.mark.parametrize(
    ("mode", "origin", "how", "call", "options"),
    cases(
        [
            ("", "created", "rotate", "write", "rw"),
            ("", "created", "replace", "ftruncate", "nowatch"),
            ("", "created", "recreate", "write", "nowatch"),
            ("", "created", "reuse", "write", "nowatch"),
            ("", "found", "reuse", "ftruncate", "rw"),
            ("", "found", "rotate", "append", "nowatch"),
            ("", "found", "replace", "write", "nowatch,nocompound"),
            ("", "found", "remove", "write", "nowatch"),
            ("writeback", "created", "rotate", "write", "nowatch"),
            ("writeback", "created", "rotate", "ftruncate", "rw"),
            ("writeback", "created", "replace", "append", "rw"),
            ("writeback", "created", "replace", "ftruncate", "nowatch,nocompound"),
            ("writeback", "created", "reuse", "write", "nowatch"),
        ],
        MODES,
        ["created", "found"],
        COMMANDS,
        ["write", "append", "ftruncate"],
        ["rw", "nowatch", "nowatch,nocompound"],
    ),
)
def test_a_writer_spares_the_file_that_took_the_name(
    share, mount, program, habits, mode, origin, how, call, options
):
    if origin == "found":
        share.write("log", b"")
    mnt = wait_for_watch(mount(mode, options, LONG))
    if how in ("recreate", "reuse") and mnt.status()["backend"] == "library":
        pytest.skip("the library does not tell the time of birth")
    fd = program.open(mnt / "log", os.O_RDWR | os.O_CREAT | os.O_APPEND * (call == "append"))
    program.write(fd, FIRST)
    program.fsync(fd)
    uploaded(mnt)
    if how == "recreate":
        time.sleep(habits.time_step_ns / 1e9)  # for another time of birth
    take_the_name(share, how, THEIRS)
    if mode:
        # What the mount learns of their file must not become the version that our edit is based on.
        mnt.ctl("refresh", mnt)
        errors_of((program.fstat, fd))

    edit = (program.ftruncate, fd, 3) if call == "ftruncate" else (program.write, fd, SECOND)
    edited = FIRST[:3] if call == "ftruncate" else FIRST + SECOND
    errors = errors_of(edit, (program.fsync, fd), (program.close, fd))
    found = snapshot(uploaded(mnt))
    assert found.pop("log", None) == (None if how == "remove" else THEIRS)
    rotated = found.pop("log.1", None)
    assert rotated in ([FIRST, edited] if how == "rotate" else [None])
    if errors or rotated == edited:
        assert errors <= {errno.ESTALE}
        assert not found
    else:
        assert mode, "the edit is nowhere, and no call has said so"
        (copy,) = conflict_copies(share)
        assert len(found) == 1
        # The rest of a copy is theirs if ours was no longer cached.
        assert len(copy) == 3 if call == "ftruncate" else SECOND in copy


@pytest.mark.smb2
def test_a_copy_spares_the_file_that_took_the_name_and_the_id(share, mount, program):
    share.write("source", MB)
    mnt = mount("nowatch", LONG)
    source = program.open(mnt / "source", os.O_RDONLY)
    fd = program.open(mnt / "log", os.O_RDWR | os.O_CREAT)
    program.write(fd, FIRST)
    program.fsync(fd)
    take_the_name(share, "reuse", THEIRS)
    errors = errors_of((program.copy_file_range, source, fd, MB), (program.close, fd))
    assert errors == {errno.ESTALE} and (share / "log").read_bytes() == THEIRS


@pytest.mark.share_conf("store dos attributes = no")
@pytest.mark.parametrize("mode", MODES)
def test_a_time_of_birth_that_samba_derives_makes_no_file_another(share, mount, program, mode):
    """It is the earliest of the file's other times, so each read and each write moves it."""
    mnt = mount(mode, "nowatch", LONG)
    fd = program.open(mnt / "log", os.O_WRONLY | os.O_CREAT)
    for turn in range(1, 5):
        time.sleep(0.02)
        program.write(fd, FIRST)
        program.fsync(fd)
        uploaded(mnt)
        time.sleep(0.02)
        os.utime(share / "log", ns=(time.time_ns(), (share / "log").stat().st_mtime_ns))
        assert snapshot(share) == {"log": FIRST * turn}
    program.close(fd)


@pytest.mark.parametrize(
    ("mode", "how", "options"),
    cases(
        [
            ("", "replace", "nowatch"),
            ("writeback", "rotate", "nowatch"),
            ("writeback", "replace", "rw"),
            ("writeback", "replace", "nowatch,nocompound"),
        ],
        MODES,
        ["rotate", "replace"],
        ["rw", "nowatch", "nowatch,nocompound"],
    ),
)
def test_a_reader_of_our_new_file_never_gets_theirs(share, mount, program, mode, how, options):
    ours, theirs = random_bytes(MB, "ours"), random_bytes(MB, "theirs")
    mnt = wait_for_watch(mount(mode, options, LONG))
    fd = program.open(mnt / "log", os.O_RDWR | os.O_CREAT)
    program.write(fd, ours)
    program.fsync(fd)
    uploaded(mnt)
    assert program.pread(fd, 4 * KB, 0) == ours[: 4 * KB]
    take_the_name(share, how, theirs)

    def read_again():
        program.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
        for offset in (MB // 2, 0):
            try:
                assert program.pread(fd, 4 * KB, offset) == ours[offset : offset + 4 * KB]
            except OSError as error:
                assert error.errno == errno.ESTALE

    read_again()
    mnt.ctl("evict", mnt)
    read_again()
    mnt.ctl("refresh", mnt)
    wait_until(lambda: (mnt / "log").read_bytes() == theirs)
    read_again()
    assert (share / "log").read_bytes() == theirs


def test_a_writer_does_not_follow_its_file_to_another_mounts_temporary_name(share, mount, program):
    """Another mount's rename over our file moves it to such a name first, and then deletes it."""
    temporary = ".cifscache-old-0123456789abcdef-01234567-1"
    share.write("log", FIRST)
    mnt = wait_for_watch(mount("writeback", LONG))
    fd = program.open(mnt / "log", os.O_RDWR | os.O_APPEND)
    share.insist(f"rename log {temporary}")
    wait_until(lambda: "log" not in os.listdir(mnt))
    share.put("log", THEIRS)
    errors = errors_of((program.write, fd, SECOND))
    share.insist(f"del {temporary}")
    errors |= errors_of((program.close, fd))
    found = snapshot(uploaded(mnt))
    assert found.pop("log") == THEIRS
    assert errors <= {errno.ESTALE}
    assert [name for name in found if not name.startswith("log.conflict-")] == []
