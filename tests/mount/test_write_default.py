"""Without writeback, the server decides, and its answer reaches the program."""

import contextlib
import errno
import os
import subprocess

import pytest
from operations import QUIET
from outages import LONG, SHORT
from statuses import UNEXPECTED_IO_ERROR
from writing import (
    assert_everywhere,
    errors_of,
    fails_with,
    go_offline,
    go_online,
    opened,
    snapshot,
)

from rig import MB, Background, random_bytes, run, wait_until


def test_close_and_fsync_wait_for_the_server(share, relay, mount):
    mnt = mount()
    fd = os.open(mnt / "file", os.O_WRONLY | os.O_CREAT)
    for data, call in ((b"one", os.fsync), (b"two", os.close)):
        relay.stall("WRITE")
        caller = Background(lambda data=data, call=call: (os.write(fd, data), call(fd)))
        relay.wait_for_stall()
        relay.settle(0.1)
        assert not caller.done()
        relay.resume()
        caller.result()
        assert (share / "file").read_bytes().endswith(data)


def test_sync_tells_of_a_file_that_fails_while_it_waits_for_another(share, relay, mount):
    share.write("lost", b"")
    share.write("slow", b"")
    mnt = mount("nowatch", "actimeo=600", LONG)

    @contextlib.contextmanager
    def stalled_writer(name):
        relay.clear()
        relay.withhold("WRITE")
        # If pytest held the file, starting cifscachectl would close it, and wait for that.
        with subprocess.Popen(["dd", "bs=4", f"of={mnt / name}"], stdin=subprocess.PIPE) as writer:
            try:
                os.write(writer.stdin.fileno(), b"data")
                relay.wait_for_trap()
                yield writer
            finally:
                relay.resume()

    with stalled_writer("slow"), stalled_writer("lost") as writer:
        (share / "lost").unlink()
        sync = Background(lambda: mnt.ctl("sync", mnt, check=False))
        relay.settle(1.5)
        relay.withhold("WRITE")
        relay.reset()
        writer.stdin.close()
        assert writer.wait(20) != 0
        relay.settle(1.5)  # longer than sync takes to report its progress
    assert sync.result().returncode != 0
    assert (share / "slow").read_bytes() == b"data"


def test_a_killed_removal_of_an_open_file_leaves_nothing_behind(share, relay, mount):
    share.write("file", b"data")
    mnt = mount(LONG)
    with opened(mnt / "file", os.O_RDONLY):
        relay.stall("SET_INFO", 1)
        with subprocess.Popen(["rm", mnt / "file"]) as remover:
            relay.wait_for_stall()
            remover.kill()
    relay.settle()
    relay.resume()
    wait_until(lambda: os.listdir(share) == [])


@pytest.mark.smb2
@pytest.mark.parametrize("then", ["unlink", "unlink while open", "rename"])
def test_the_old_name_of_a_killed_rename_is_not_its_new_one(share, relay, mount, program, then):
    share.write("draft", b"new")
    share.write("cfg", b"old")
    mnt = mount(LONG, *QUIET)
    snapshot(mnt)
    if "open" in then:
        program.open(mnt / "draft", os.O_RDONLY)
    relay.withhold("SET_INFO")
    with subprocess.Popen(["mv", mnt / "draft", mnt / "cfg"]) as mover:
        relay.wait_for_trap()
        mover.kill()
    paths = [mnt / "draft", mnt / "other"][: 1 + (then == "rename")]
    cleaner = Background(errors_of, (getattr(os, then.split()[0]), *paths))
    relay.settle()
    relay.resume()
    assert cleaner.result() == {errno.ENOENT}
    assert snapshot(share) == {"cfg": b"new"}


@pytest.mark.smb2
def test_a_rename_spares_the_file_that_a_killed_one_has_moved_away(share, relay, mount, program):
    share.write("log", b"old")
    share.write("fresh", b"new")
    mnt = mount(LONG, *QUIET)
    os.listdir(mnt)
    writer = program.open(mnt / "log", os.O_WRONLY | os.O_APPEND)
    relay.withhold("SET_INFO")
    with subprocess.Popen(["mv", mnt / "log", mnt / "log.1"]) as mover:
        relay.wait_for_trap()
        mover.kill()
    rename = Background(os.rename, mnt / "fresh", mnt / "log")
    relay.settle()
    relay.resume()
    rename.result()
    program.write(writer, b" and more")
    program.close(writer)
    assert_everywhere(mnt, {"log": b"new", "log.1": b"old and more"})


def test_a_directory_vanishes_during_a_creation_in_it(share, relay, mount):
    (share / "dir").mkdir()
    mnt = mount("nowatch", "noprefetch", "actimeo=600")
    assert os.listdir(mnt / "dir") == []
    relay.settle(0.1)
    relay.withhold("CREATE")
    caller = Background((mnt / "dir/new").mkdir)
    relay.wait_for_trap()
    wait_until((share / "dir/new").exists)
    (share / "dir").rename(share / "moved")
    mnt.ctl("refresh", mnt)
    assert not (mnt / "dir").exists()
    relay.resume()
    with fails_with(errno.ENOENT):
        caller.result()
    assert os.listdir(mnt / "moved") == ["new"]


def test_the_server_decides_exclusive_creation(share, mount):
    mnt = mount("nowatch", "actimeo=600")
    assert os.listdir(mnt) == []
    share.write("lock", b"theirs")
    share.write("log", b"theirs")
    with fails_with(errno.EEXIST), opened(mnt / "lock", os.O_WRONLY | os.O_CREAT | os.O_EXCL):
        pass
    with opened(mnt / "log", os.O_WRONLY | os.O_CREAT | os.O_APPEND) as fd:
        os.write(fd, b", ours")
    assert (share / "lock").read_bytes() == b"theirs"
    assert (share / "log").read_bytes() == b"theirs, ours"


@pytest.mark.share_conf("read only = yes")
def test_a_denied_change_fails_and_changes_nothing(share, mount):
    share.write("dir/file", b"data")
    mnt = mount()
    for change in (
        lambda: (mnt / "new").write_bytes(b"x"),
        lambda: (mnt / "dir/file").write_bytes(b"x"),
        lambda: os.truncate(mnt / "dir/file", 1),
        (mnt / "dir/file").unlink,
        (mnt / "other").mkdir,
        lambda: (mnt / "dir/file").rename(mnt / "moved"),
    ):
        with fails_with(errno.EACCES, errno.EROFS, errno.EPERM):
            change()
    assert_everywhere(mnt, {"dir": None, "dir/file": b"data"})


def test_a_full_server_gives_enospc(share, mount):
    run("mount", "-t", "tmpfs", "-o", "size=1M", "none", share)
    try:
        mnt = mount()
        with fails_with(errno.ENOSPC):
            (mnt / "big").write_bytes(random_bytes(3 * MB))
        wait_until(lambda: (mnt / "big").read_bytes() == (share / "big").read_bytes())
        (mnt / "big").unlink()
        (mnt / "small").write_bytes(b"fits")
        assert_everywhere(mnt, {"small": b"fits"})
    finally:
        run("umount", "--lazy", share)


def test_a_file_in_use_elsewhere_is_busy_and_survives(share, relay, mount):
    share.write("held", b"held")
    share.write("other", b"other")
    mnt = mount()
    with subprocess.Popen(
        share.client_command(), stdin=subprocess.PIPE, stdout=subprocess.DEVNULL
    ) as client:
        client.stdin.write(b"open held\n")
        client.stdin.flush()
        wait_until(lambda: "held" in share.handles())
        with fails_with(errno.EBUSY):
            (mnt / "held").unlink()
        relay.refuse_replacing()
        with fails_with(errno.EBUSY):
            (mnt / "other").rename(mnt / "held")
    assert_everywhere(mnt, {"held": b"held", "other": b"other"})


def test_writing_in_an_outage_fails(share, relay, mount):
    mnt = mount(SHORT)
    fd = os.open(mnt / "file", os.O_WRONLY | os.O_CREAT)
    go_offline(mnt, relay)
    with fails_with(errno.EHOSTDOWN):
        try:
            os.write(fd, b"lost")
        finally:
            os.close(fd)
    with fails_with(errno.EHOSTDOWN):
        (mnt / "dir").mkdir()
    go_online(mnt, relay)
    wait_until(lambda: (mnt / "file").read_bytes() == b"")


@pytest.mark.private_server
def test_what_a_restarted_server_lost_is_sent_again(server, share, mount):
    mnt = mount(LONG)
    data = random_bytes(8 * MB)
    # If pytest held the file, the child that becomes smbd would wait for smbd to close it.
    command = ["dd", "bs=128K", f"of={mnt / 'file'}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as writer:
        writer.stdin.write(data[: 6 * MB])
        writer.stdin.flush()
        wait_until(lambda: (share / "file").stat().st_size == 6 * MB)
        server.kill()
        share.revert("file", b"")
        server.start()
        writer.stdin.write(data[6 * MB :])
    assert writer.returncode == 0
    assert (share / "file").read_bytes() == data


def test_a_time_set_before_close_survives_on_a_long_link(share, relay, mount):
    relay.set_link("wan")
    mnt = mount()
    for number in range(5):
        mtime = (1_500_000_000 + number) * 10**9 + 123_456_000
        with opened(mnt / f"file{number}", os.O_WRONLY | os.O_CREAT) as fd:
            os.write(fd, b"data")
            os.utime(fd, ns=(mtime, mtime))
        assert (share / f"file{number}").stat().st_mtime_ns == mtime
        assert (share / f"file{number}").read_bytes() == b"data"


def test_fsync_fails_if_the_server_may_have_lost_a_copy(share, relay, mount):
    share.write("source", MB)
    mnt = mount(LONG)
    with opened(mnt / "source", os.O_RDONLY) as source, opened(mnt / "copy") as copy:
        assert os.copy_file_range(source, copy, MB) == MB
        relay.reset()
        os.truncate(share / "copy", 0)
        os.statvfs(mnt)
        with fails_with(errno.EIO):
            os.fsync(copy)


@pytest.mark.smb2
def test_fsync_flushes_a_copy_that_was_made_read_only(share, relay, mount, program):
    data = share.write("source", MB)
    mnt = mount(LONG, *QUIET)
    source = program.open(mnt / "source", os.O_RDONLY)
    copy = program.open(mnt / "copy", os.O_WRONLY | os.O_CREAT)
    assert program.copy_file_range(source, copy, MB) == MB
    program.fchmod(copy, 0o444)
    wait_until(lambda: "attributes: R" in share.client("allinfo copy"))
    relay.clear()
    program.fsync(copy)
    # Only a handle that may write can flush, so the flag is lifted and then put back.
    assert relay.counts()["SET_INFO"] >= 2 and relay.counts()["FLUSH"]
    assert "attributes: R" in share.client("allinfo copy")
    assert_everywhere(mnt, {"source": data, "copy": data})


@pytest.mark.smb2
@pytest.mark.parametrize("breaks", [False, True])
def test_the_copy_of_a_killed_program_spares_later_writes(share, relay, mount, program, breaks):
    data = share.write("source", MB)
    mnt = mount(LONG, *QUIET)
    source = program.open(mnt / "source", os.O_RDONLY)
    copy = program.open(mnt / "copy", os.O_WRONLY | os.O_CREAT)
    program.fsync(copy)
    relay.withhold("CREATE")
    copier = Background(program.copy_file_range, source, copy, MB)
    relay.wait_for_trap()
    program.end()
    assert copier.exception()
    mnt.ctl("refresh", mnt)
    os.listdir(mnt)
    writer = Background((mnt / "copy").write_bytes, b"later")
    relay.settle()
    if breaks:
        relay.reset()
    relay.resume()
    writer.result()
    assert_everywhere(mnt, {"source": data, "copy": b"later"})


@pytest.mark.smb2
def test_a_copy_whose_close_fails_is_made_again(share, relay, mount, program):
    data = share.write("source", MB)
    mnt = mount(LONG, *QUIET)
    source = program.open(mnt / "source", os.O_RDONLY)
    copy = program.open(mnt / "copy", os.O_WRONLY | os.O_CREAT)
    program.fsync(copy)
    wait_until(lambda: not share.holds_open())
    relay.clear()
    relay.fail_with(UNEXPECTED_IO_ERROR, "CLOSE", nth=2)
    assert program.copy_file_range(source, copy, MB) == MB
    program.close(copy)
    assert relay.counts().written_bytes == MB and (share / "copy").read_bytes() == data


def test_a_copy_that_the_server_loses_at_once_is_made_again(share, relay, mount):
    data = share.write("source", MB)
    mnt = mount(LONG, "nowatch", "actimeo=600")
    with opened(mnt / "source", os.O_RDONLY) as source, opened(mnt / "copy") as copy:
        os.fsync(copy)
        relay.stall("CLOSE")
        copier = Background(os.copy_file_range, source, copy, MB)
        wait_until(lambda: (share / "copy").read_bytes() == data)
        share.revert("copy", b"")
        relay.reset()
        relay.resume()
        assert copier.result() == MB
    assert (share / "copy").read_bytes() == data
