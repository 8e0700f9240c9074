"""Conflicts keep both versions, and a refused change keeps its data."""

import errno
import os
import re

import pytest
from machine import Terminal
from operations import QUIET
from writing import (
    assert_everywhere,
    fails_with,
    go_online,
    opened,
    restart_offline,
    snapshot,
    uploaded,
)

from rig import CTL, KB, MB, random_bytes, run, wait_until


def split_copies(tree):
    """The conflict copies by the name that they stand beside, and all else."""
    copies, others = {}, {}
    for name, data in tree.items():
        original = re.sub(r"\.conflict-.+-[0-9TZ-]+(?=\.\w+$|$)", "", name)
        assert original not in copies or original == name
        (others if original == name else copies)[original] = data
    return copies, others


@pytest.mark.parametrize("remount", [False, True])
def test_an_upload_that_was_kept_out_still_checks_the_version(share, relay, mount, remount):
    share.write("file", b"the old version")
    mnt = mount("writeback", "nowatch", "noprefetch", "actimeo=600")
    assert os.listdir(mnt) == ["file"]
    with opened(mnt / "file", os.O_WRONLY) as fd:
        share.client("setmode file +r")
        os.write(fd, b"our")
    assert mnt.ctl("sync", mnt, check=False).returncode
    if remount:
        mnt.kill()
    share.write("file", b"THE NEW VERSION", age=60)
    share.client("setmode file -r")
    if remount:
        mnt.start()
    mnt.ctl("sync", mnt)
    copies, others = split_copies(snapshot(share))
    assert others == {"file": b"THE NEW VERSION"}
    assert copies["file"].startswith(b"our")


def test_both_sides_change_files_while_offline(share, relay, mount):
    for name in ("edited.txt", "saved.txt", "deleted.txt", "removed.txt", "dir/known"):
        share.write(name, b"base")
    mnt = mount("writeback")
    snapshot(mnt)
    restart_offline(mnt, relay)
    for name in ("edited.txt", "created.txt", "removed.txt", "temporary"):
        (mnt / name).write_bytes(b"ours")
    (mnt / "temporary").rename(mnt / "saved.txt")
    with opened(mnt / "edited.txt", os.O_WRONLY | os.O_APPEND) as fd:
        os.write(fd, b", twice")
    (mnt / "deleted.txt").unlink()
    (mnt / "dir/known").unlink()
    (mnt / "dir").rmdir()
    (mnt / "both").mkdir()
    (mnt / "both/ours").write_bytes(b"ours")
    theirs = ["edited.txt", "created.txt", "saved.txt", "deleted.txt", "dir/new", "both/theirs"]
    for name in theirs:
        share.write(name, b"theirs", age=60)
    (share / "removed.txt").unlink()

    go_online(mnt, relay)
    mnt.ctl("sync", mnt)
    copies, others = split_copies(snapshot(share))
    assert copies.pop("edited.txt") == b"ours, twice"
    assert copies == dict.fromkeys(["created.txt", "saved.txt", "removed.txt"], b"ours")
    ours = {"both/ours": b"ours", "both": None, "dir": None}
    assert others == dict.fromkeys(theirs, b"theirs") | ours
    wait_until(lambda: snapshot(mnt) == snapshot(share))
    problems = {problem["path"]: problem for problem in mnt.status()["problems"]}
    assert {"edited.txt", "created.txt", "saved.txt", "deleted.txt"} <= set(problems)
    assert (share / problems["created.txt"]["copy"]).read_bytes() == b"ours"


@pytest.mark.parametrize("then", ["close", "write"])
def test_deleting_an_open_file_spares_the_other_sides_change(share, relay, mount, then):
    share.write("file", b"base")
    mnt = mount("writeback")
    snapshot(mnt)
    restart_offline(mnt, relay)
    with opened(mnt / "file") as fd:
        (mnt / "file").unlink()
        if then == "write":
            os.write(fd, b"ours")
    share.write("file", b"theirs", age=60)
    go_online(mnt, relay)
    mnt.ctl("sync", mnt)
    assert (share / "file").read_bytes() == b"theirs"
    wait_until(lambda: snapshot(mnt) == snapshot(share) == {"file": b"theirs"})


def test_the_copy_of_a_partly_changed_file_is_whole(share, relay, mount):
    base = share.write("file.bin", 500 * KB)
    mnt = mount("writeback")
    snapshot(mnt)
    restart_offline(mnt, relay)
    with opened(mnt / "file.bin") as fd:
        os.pwrite(fd, b"ours", 200 * KB)
    theirs = share.write("file.bin", random_bytes(400 * KB), age=60)
    go_online(mnt, relay)
    mnt.ctl("sync", mnt)
    ours = base[: 200 * KB] + b"ours" + base[200 * KB + 4 :]
    assert split_copies(snapshot(share)) == ({"file.bin": ours}, {"file.bin": theirs})


def test_a_copy_that_borrows_their_bytes_reads_as_the_server_has_it(share, mount):
    share.write("file", b"o" * 100)
    mnt = mount("writeback", "nocache=*", *QUIET)
    with opened(mnt / "file") as fd:
        assert os.read(fd, 100) == b"o" * 100
        theirs = share.write("file", b"t" * 200, age=60)
        os.pwrite(fd, b"ours", 0)
        # The upload keeps this mtime, so the kernel sees no reason to drop its page.
        os.utime(fd, (0, 1_000_000_000))
        assert os.pread(fd, 100, 0)
        copy = b"ours" + theirs[4:100]
        assert split_copies(snapshot(uploaded(mnt))) == ({"file": copy}, {"file": theirs})
        wait_until(lambda: os.pread(fd, 200, 0) == copy, 5)


@pytest.fixture
def refusing(share, mount):
    """The server refuses "locked/file" and "locked/dir" until chattr -i."""
    (share / "locked").mkdir()
    run("chattr", "+i", share / "locked")
    try:
        mnt = mount("writeback")
        (mnt / "locked/file").write_bytes(b"kept")
        (mnt / "locked/dir").mkdir()
        (mnt / "locked/dir/inner").write_bytes(b"waits")
        (mnt / "unrelated").write_bytes(b"goes")
        assert mnt.ctl("sync", mnt, check=False).returncode != 0
        yield mnt
    finally:
        run("chattr", "-i", share / "locked")


ACCEPTED = {"locked": None, "unrelated": b"goes"}
REFUSED = {"locked/file": b"kept", "locked/dir": None, "locked/dir/inner": b"waits"}


def test_a_refused_change_is_kept_and_can_be_retried(share, refusing):
    assert snapshot(share) == ACCEPTED
    problems = refusing.status()["problems"]
    assert sorted(problem["path"] for problem in problems) == ["locked/dir", "locked/file"]
    assert snapshot(refusing.remount()) == ACCEPTED | REFUSED
    run("chattr", "-i", share / "locked")
    refusing.ctl("sync", refusing)
    assert_everywhere(refusing, ACCEPTED | REFUSED)


def test_a_refused_change_can_be_exported_and_discarded(refusing, tmp_path):
    refusing.ctl("export", refusing, tmp_path / "saved")
    assert snapshot(tmp_path / "saved") == {"locked": None} | REFUSED
    refusing.ctl("discard", refusing / "locked")
    wait_until(lambda: snapshot(refusing) == ACCEPTED)
    assert_everywhere(refusing.remount(), ACCEPTED)


def test_a_discard_leaves_other_refused_files_in_place_and_in_order(share, refusing, tmp_path):
    (refusing / "locked").rename(refusing / "moved")
    refusing.ctl("discard", refusing / "moved/dir")
    kept = {"locked": None, "locked/file": b"kept"}
    wait_until(lambda: snapshot(refusing) == ACCEPTED | kept)
    refusing.ctl("export", refusing, tmp_path / "saved")
    assert snapshot(tmp_path / "saved") == kept
    (refusing / "locked").rename(refusing / "again")
    assert refusing.ctl("sync", refusing, check=False).returncode != 0
    assert [problem["path"] for problem in refusing.status()["problems"]] == ["again/file"]
    run("chattr", "-i", share / "locked")
    try:
        assert_everywhere(refusing, {"again": None, "again/file": b"kept", "unrelated": b"goes"})
    finally:
        (share / "locked").mkdir(exist_ok=True)


def test_a_discard_that_is_stopped_while_it_waits_discards_nothing(share, relay, refusing):
    relay.stall("WRITE")
    (refusing / "slow").write_bytes(b"on its way")
    relay.wait_for_stall()
    with Terminal(CTL, "discard", refusing / "locked") as terminal:
        terminal.interrupt_at("files")
    relay.resume()
    run("chattr", "-i", share / "locked")
    assert_everywhere(refusing, ACCEPTED | REFUSED | {"slow": b"on its way"})


def test_the_time_of_a_discarded_folder_goes_with_it(share, mount):
    mnt = mount("writeback", "nowatch", "actimeo=600")
    assert os.listdir(mnt) == []
    share.write("name", b"theirs")
    before = (share / "name").stat().st_mtime_ns
    (mnt / "name").mkdir()
    os.utime(mnt / "name", (1e9, 1e9))
    assert mnt.ctl("sync", mnt, check=False).returncode != 0
    mnt.ctl("discard", mnt)
    mnt.ctl("sync", mnt)
    assert (share / "name").stat().st_mtime_ns == before
    wait_until(lambda: snapshot(mnt) == {"name": b"theirs"})


def test_files_are_read_from_where_pending_renames_have_yet_to_move_them(share, refusing):
    run("chattr", "-i", share / "locked")
    first, second = share.write("locked/a/file", 200 * KB), share.write("locked/b/file", 1 * KB)
    run("chattr", "+i", share / "locked")
    top = refusing.remount("writeback", "noprefetch") / "locked"
    for source, target in ("ac", "ba", "cb", ("b/file", "a/other"), "aA"):
        (top / source).rename(top / target)
    top.rename(refusing / "moved")
    assert snapshot(refusing / "moved/A") == {"file": second, "other": first}
    assert os.listdir(refusing / "moved/b") == []


@pytest.mark.parametrize("successor", [None, b"theirs"], ids=["removed", "replaced"])
def test_a_refused_file_outlasts_its_folder_on_the_server(share, relay, mount, tmp_path, successor):
    share.write("top/dir/deep/old", b"old")
    mnt = mount("writeback")
    snapshot(mnt)
    restart_offline(mnt, relay)
    (mnt / "top/dir/deep/file").write_bytes(b"kept")
    run("rm", "-r", share / "top/dir")
    if successor:
        share.write("top/dir", successor)
    ours = {"top": None, "top/dir": None, "top/dir/deep": None, "top/dir/deep/file": b"kept"}
    run("chattr", "+i", share / "top")
    try:
        go_online(mnt, relay)
        assert mnt.ctl("sync", mnt, check=False).returncode != 0
        mnt.ctl("refresh", mnt)
        assert snapshot(mnt) == ours
        mnt.remount().ctl("sync", mnt, check=False)
        assert snapshot(mnt) == ours
        mnt.ctl("export", mnt, tmp_path / "saved")
        assert snapshot(tmp_path / "saved") == ours
    finally:
        run("chattr", "-i", share / "top")
    (share / "top/dir").unlink(missing_ok=True)
    assert_everywhere(mnt, ours)


def test_a_journal_full_of_refused_data_gives_enospc_until_that_is_deleted(refusing):
    mnt = refusing.remount("writeback", "journal_size=1M")
    with fails_with(errno.ENOSPC):
        (mnt / "locked/big").write_bytes(random_bytes(2 * MB))
    with fails_with(errno.ENOSPC), opened(mnt / "unrelated") as fd:
        os.write(fd, random_bytes(128 * KB))
    (mnt / "locked/big").unlink()
    (mnt / "unrelated").write_bytes(random_bytes(2 * MB))
    mnt.ctl("sync", mnt, check=False)
    assert snapshot(mnt.share) == ACCEPTED | {"unrelated": random_bytes(2 * MB)}


@pytest.mark.parametrize("remedy", ["room", "delete"])
def test_a_full_server_refuses_a_file(share, mount, remedy):
    run("mount", "-t", "tmpfs", "-o", "size=1M", "none", share)
    try:
        mnt = mount("writeback")
        data = random_bytes(3 * MB)
        (mnt / "big").write_bytes(data)
        assert mnt.ctl("sync", mnt, check=False).returncode != 0
        (problem,) = mnt.status()["problems"]
        assert problem["error"] == os.strerror(errno.ENOSPC)
        mnt.drop_kernel_caches("big")
        assert (mnt / "big").read_bytes() == data
        if remedy == "room":
            run("mount", "-o", "remount,size=9M", share)
        else:
            (mnt / "big").unlink()
        assert_everywhere(mnt, {"big": data} if remedy == "room" else {})
    finally:
        run("umount", "--lazy", share)


def test_a_file_size_limit_fails_the_write_and_spares_the_daemon(mount):
    mnt = mount("writeback", wrapper=["prlimit", "--fsize=40000000"])
    (mnt / "small").write_bytes(b"kept")
    with fails_with(errno.EFBIG, errno.ENOSPC, errno.EIO):
        (mnt / "large").write_bytes(bytes(60000 * KB))
    mnt.ctl("sync", mnt)
    assert (mnt.share / "small").read_bytes() == b"kept"
