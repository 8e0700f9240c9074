"""With `writeback`, others see the old file until the server has all of the new content."""

import os
import shutil

import pytest
from outages import LONG, SHORT
from statuses import NOT_SUPPORTED
from writing import cases, conflict_copies, go_offline, go_online, opened, uploaded

from rig import KB, MB, random_bytes, run, wait_until


def stages(share):
    return list(share.path.glob("*.cifscache-part-*"))


def stall_half_way(relay, share):
    relay.withhold("WRITE", nth=3, count=10_000)
    return lambda: wait_until(lambda: any(stage.stat().st_size for stage in stages(share)))


@pytest.mark.parametrize("then", ["resume", "kill", "delete", "they write"])
@pytest.mark.library
def test_a_link_that_goes_leaves_the_old_file(share, relay, mount, then):
    old, new = share.write("scene.blend", 3 * MB), random_bytes(12 * MB, 1)
    (share / "scene.blend").chmod(0o640)
    before = (share / "scene.blend").stat()
    mnt, other = mount("writeback", SHORT), mount("actimeo=0")
    is_half_way = stall_half_way(relay, share)
    (mnt / "scene.blend").write_bytes(new)
    is_half_way()
    assert os.listdir(other) == ["scene.blend"]
    go_offline(mnt, relay)
    assert (share / "scene.blend").read_bytes() == old
    if then == "kill":
        mnt.kill()
        mnt.start()
    elif then == "delete":
        (mnt / "scene.blend").unlink()
    elif then == "they write":
        old = share.write("scene.blend", random_bytes(3 * MB, 2), age=60)
    go_online(mnt, relay)
    uploaded(mnt)
    assert not stages(share)
    if then == "delete":
        assert not os.listdir(share)
    elif then == "they write":
        assert ((share / "scene.blend").read_bytes(), conflict_copies(share)) == (old, [new])
    else:
        after = (share / "scene.blend").stat()
        assert (share / "scene.blend").read_bytes() == new and not conflict_copies(share)
        assert (after.st_ino, after.st_mode) == (before.st_ino, before.st_mode)


@pytest.mark.parametrize(
    ("how", "when", "size"),
    cases(
        [("cut", "after", 600 * KB)],
        ["cut", "kill"],
        ["before", "after"],
        [300 * KB, 600 * KB, 900 * KB],
    ),
)
@pytest.mark.smb2
@pytest.mark.time_limit(300)
def test_an_upload_is_stopped_at_each_step(share, relay, mount, how, when, size):
    mnt = mount("writeback", "nowatch", "noprefetch", "actimeo=0", LONG)
    for step in range(1, 100):
        # A handle of the last step's broken connection can close late, and move the mtime.
        name = f"{step}/file"
        old, new = share.write(name, 600 * KB), random_bytes(size, step)
        assert (mnt / name).stat().st_size == len(old)
        assert size != len(old) or (mnt / name).read_bytes() == old
        wait_until(lambda: not share.handles())
        with opened(mnt / name, os.O_WRONLY | os.O_TRUNC) as fd:
            os.write(fd, new)
            relay.clear()
            relay.break_connection(when, nth=step)
        wait_until(lambda: relay.counts().trapped or not mnt.status()["pending_uploads"])
        if not relay.counts().trapped:
            break
        if how == "kill":
            mnt.kill()
            wait_until(lambda: not share.handles())
            # The new size and the copy go out together, but as messages of their own.
            found = (share / name).read_bytes()
            halves = (old[:size].ljust(size, b"\0"), new + old[size:])
            assert found in (old, new, *halves), (step, len(found))
            mnt.start()
        assert (uploaded(mnt) / name).read_bytes() == new, step
        assert os.listdir(share / str(step)) == ["file"], step
    assert step > 8


def test_a_slow_writer_leaves_no_stump(share, relay, mount):
    old = share.write("file", b"old")
    mnt = mount("writeback")
    with opened(mnt / "file", os.O_WRONLY | os.O_TRUNC) as fd:
        os.write(fd, b"first half, ")
        relay.settle(1.5)
        assert (share / "file").read_bytes() == old
        os.write(fd, b"second half")
    assert (uploaded(mnt) / "file").read_bytes() == b"first half, second half"


@pytest.mark.parametrize("length", [100, 200 * KB])
def test_an_edit_moves_only_its_own_bytes(share, relay, mount, length):
    data = bytearray(share.write("file", 8 * MB))
    mnt = mount("writeback", "noprefetch")
    with opened(mnt / "file") as fd:
        for offset in (MB, 6 * MB):
            data[offset : offset + length] = piece = random_bytes(length, offset)
            os.pwrite(fd, piece, offset)
    assert (uploaded(mnt) / "file").read_bytes() == data
    assert (relay.counts().written_bytes, relay.counts().read_bytes) == (2 * length, 0)


@pytest.mark.share_conf("force user = nobody")
def test_a_file_is_written_in_place_where_we_may_create_none(share, mount):
    share.write("folder/file", MB)
    (share / "folder/file").chmod(0o666)
    mnt, new = mount("writeback"), random_bytes(2 * MB, 1)
    (mnt / "folder/file").write_bytes(new)
    assert (uploaded(mnt) / "folder/file").read_bytes() == new


@pytest.mark.smb2
def test_a_server_that_cannot_copy_gets_the_bytes(share, relay, mount):
    share.write("file", MB)
    mnt = mount("writeback")
    (mnt / "file").stat()
    relay.fail_with(NOT_SUPPORTED, "IOCTL", count=1000)
    for seed in (1, 2):
        relay.clear()
        new = random_bytes(MB, seed)
        (mnt / "file").write_bytes(new)
        assert (uploaded(mnt) / "file").read_bytes() == new
    assert relay.counts().written_bytes == MB and os.listdir(share) == ["file"]


def test_a_stage_that_was_left_in_a_moved_folder_is_removed(share, relay, mount):
    share.write("before/file", MB)
    mnt = mount("writeback", SHORT, "actimeo=0")
    relay.withhold("WRITE", count=10_000)
    (mnt / "before/file").write_bytes(random_bytes(MB, 1))
    wait_until(lambda: len(os.listdir(share / "before")) == 2)
    go_offline(mnt, relay)
    os.rename(share / "before", share / "after")
    go_online(mnt, relay)
    uploaded(mnt)
    wait_until(lambda: os.listdir(mnt / "after") == os.listdir(share / "after") == ["file"])


def test_a_copy_does_not_overwrite_what_they_have_added(share, mount):
    data = share.write("original", 2 * MB)
    share.write("folder/target", b"")
    mnt = mount("writeback", "actimeo=600", "nowatch")
    with opened(mnt / "original", os.O_RDONLY) as source, opened(mnt / "folder/target") as target:
        share.write("folder/target", b"theirs", age=60)
        assert os.copy_file_range(source, target, len(data)) == len(data)
    assert (uploaded(mnt) / "folder/target").read_bytes() == b"theirs"
    assert conflict_copies(share / "folder") == [data]


def test_a_copy_within_the_share_is_made_by_the_server(share, relay, mount):
    data = share.write("original", 20 * MB)
    mnt = mount("writeback", "noprefetch", SHORT)
    run("cp", mnt / "original", mnt / "copy")
    assert (uploaded(mnt) / "copy").read_bytes() == data
    assert (relay.counts().written_bytes, relay.counts().read_bytes) == (0, 0)
    shutil.copyfile(mnt / "original", "/dev/null")
    os.listdir(mnt)
    go_offline(mnt, relay)
    run("cp", mnt / "original", mnt / "offline")
    go_online(mnt, relay)
    assert (uploaded(mnt) / "offline").read_bytes() == data
