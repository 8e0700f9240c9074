"""All the names of a file are one inode, with one count and one copy of its data."""

import errno
import os

import pytest
from operations import QUIET
from statuses import DISK_FULL
from writing import (
    assert_everywhere,
    both_modes,
    conflict_copies,
    fails_with,
    go_online,
    opened,
    restart_offline,
    snapshot,
    uploaded,
    wait_for_watch,
)

from rig import ALWAYS, KB, MB, random_bytes, run, wait_until

pytestmark = pytest.mark.smb2
DATA, NEW = random_bytes(300 * KB, 1), random_bytes(200 * KB, 2)


def assert_one_file(top, *names):
    found = [(top / name).stat() for name in names]
    assert {(each.st_ino, each.st_nlink) for each in found} == {(found[0].st_ino, len(names))}


def link_on_disk(share, *names):
    share.write(names[0], DATA)
    for name in names[1:]:
        (share / name).parent.mkdir(exist_ok=True)
        os.link(share / names[0], share / name)


@both_modes
def test_a_link_is_another_name_of_the_file(share, mount, mode):
    share.write("a", DATA)
    mnt = mount(mode)
    (mnt / "dir").mkdir()
    os.link(mnt / "a", mnt / "dir/b")
    os.link(mnt / "dir/b", mnt / "c")
    for top in (mnt.path, uploaded(mnt)):
        assert_one_file(top, "a", "dir/b", "c")
    with opened(mnt / "a", os.O_RDONLY) as reader, opened(mnt / "c", os.O_WRONLY) as writer:
        assert os.pread(reader, 3, 0) == DATA[:3]
        os.write(writer, b"new")
        assert os.pread(reader, 3, 0) == b"new"
        (mnt / "a").unlink()
        assert os.fstat(reader).st_nlink == 2
    edited = b"new" + DATA[3:]
    assert_everywhere(mnt, {"dir": None, "dir/b": edited, "c": edited})
    for top in (mnt.remount().path, share.path):
        assert_one_file(top, "dir/b", "c")


@both_modes
def test_renames_and_replacements_concern_one_name(share, mount, mode):
    mnt = mount(mode)
    (mnt / "a").write_bytes(DATA)
    for name in "bcd":
        os.link(mnt / "a", mnt / name)
    (mnt / "a").rename(mnt / "b")  # two names of one file: nothing happens
    (mnt / "c").rename(mnt / "e")
    (mnt / "new").write_bytes(NEW)
    (mnt / "new").rename(mnt / "a")
    with fails_with(errno.EEXIST):
        os.link(mnt / "b", mnt / "a")
    assert_everywhere(mnt, {"a": NEW, "b": DATA, "d": DATA, "e": DATA})
    for top in (mnt.path, share.path):
        assert_one_file(top, "b", "d", "e")
        assert_one_file(top, "a")


@both_modes
def test_a_link_moves_no_data_and_takes_one_message(share, relay, habits, mount, mode):
    data = share.write("a", 2 * MB)
    mnt = mount(mode, *QUIET)
    os.listdir(mnt)
    assert (mnt / "a").read_bytes() == data
    relay.settle()
    relay.clear()
    os.link(mnt / "a", mnt / "b")
    uploaded(mnt)
    assert habits.repeats_requests or relay.counts().messages <= (4 if mode else 2)
    mnt.remount()
    assert (mnt / "b").read_bytes() == data
    assert (relay.counts().read_bytes, relay.counts().written_bytes) == (0, 0)


@pytest.mark.parametrize("lists", [True, False])
def test_the_links_of_another_client_are_recognised(share, relay, mount, lists):
    link_on_disk(share, "a", "b", "dir/c")
    mnt = mount(*QUIET)
    for folder in (".", "dir") if lists else ():
        os.listdir(mnt / folder)
    for name in ("a", "b", "dir/c"):
        assert (mnt / name).read_bytes() == DATA
    assert_one_file(mnt, "a", "b", "dir/c")
    assert relay.counts().read_bytes == len(DATA)


def test_countlinks_counts_names_that_the_mount_never_sees(share, mount, tmp_path):
    share.write("a", DATA)
    os.link(share / "a", tmp_path / "outside")
    mnt = mount("countlinks")
    assert [entry.stat().st_nlink for entry in os.scandir(mnt)] == [2]


def test_ids_that_repeat_merge_nothing(share, relay, mount):
    """Two volumes below one share number their files alike."""
    for volume, content in (("one", DATA), ("two", DATA[::-1])):
        (share / volume).mkdir()
        run("mount", "-t", "tmpfs", "tmpfs", share / volume)
        (share / volume / "a").write_bytes(content)
        os.utime(share / volume / "a", (10**9, 10**9))
        os.link(share / volume / "a", share / volume / "b")
    try:
        assert (share / "one/a").stat().st_ino == (share / "two/a").stat().st_ino
        mnt = mount()
        for volume in ("one", "two"):
            os.listdir(mnt / volume)
        for name in ("one/a", "two/a", "two/b", "one/b"):
            assert (mnt / name).read_bytes() == (share / name).read_bytes()
        assert not (mnt / "one/a").samefile(mnt / "two/a")
    finally:
        run("umount", "--lazy", share / "one", share / "two")


@both_modes
def test_another_client_edits_replaces_and_removes_names(share, mount, mode):
    link_on_disk(share, "a", "b", "c")
    mnt = wait_for_watch(mount(mode, "actimeo=1"))
    assert [(mnt / name).read_bytes() for name in "abc"] == [DATA] * 3
    wait_until(lambda: not share.holds_open())
    share.put("b", NEW)
    wait_until(lambda: [(mnt / name).read_bytes() for name in "abc"] == [NEW] * 3)
    wait_until(lambda: not share.holds_open())
    share.insist("del a")
    share.put("a", b"another file")
    wait_until(lambda: (mnt / "a").exists() and (mnt / "a").read_bytes() == b"another file")
    wait_until(lambda: (mnt / "b").stat().st_nlink == 2)
    (mnt / "c").write_bytes(b"ours")
    assert_everywhere(mnt, {"a": b"another file", "b": b"ours", "c": b"ours"})


@pytest.mark.parametrize("loses_cache", [False, True])
def test_links_made_offline_survive_a_crash(share, relay, mount, loses_cache):
    mnt = mount("writeback")
    (mnt / "a").write_bytes(DATA)
    os.link(mnt / "a", mnt / "b")
    os.listdir(mnt)
    uploaded(mnt)
    restart_offline(mnt, relay)
    os.link(mnt / "b", mnt / "c")
    (mnt / "a").unlink()
    (mnt / "c").write_bytes(NEW)
    (mnt / "fresh").write_bytes(b"fresh")
    os.link(mnt / "fresh", mnt / "twin")
    with opened(mnt / "twin", os.O_WRONLY | os.O_APPEND) as fd:
        os.write(fd, b"!")
        os.fsync(fd)
    mnt.kill()
    if loses_cache:
        mnt.delete_cache()
        relay.resume()
    mnt.start()
    assert (mnt / "fresh").read_bytes() == b"fresh!"
    go_online(mnt, relay)
    assert_everywhere(mnt, {"b": NEW, "c": NEW, "fresh": b"fresh!", "twin": b"fresh!"})
    for top in (mnt.path, share.path):
        assert_one_file(top, "b", "c")
        assert_one_file(top, "fresh", "twin")


@pytest.mark.parametrize("crash", ["none", "kill", "kill and lose the cache"])
def test_names_that_were_listed_before_an_upload_show_it(share, relay, mount, crash):
    """A change records two names of its file. The others are recognised when they are used."""
    others = [f"far/{number}" for number in range(30)]
    link_on_disk(share, "a", "b", *others)
    share.write("dir/file", 1)
    mnt = mount("writeback")
    assert (mnt / "a").samefile(mnt / "b")
    relay.fail_with(DISK_FULL, "SET_INFO", count=ALWAYS)
    with opened(mnt / "a", os.O_WRONLY) as fd:
        os.ftruncate(fd, 7)
        os.fsync(fd)
    if crash != "none":
        mnt.kill()
        if crash != "kill":
            mnt.delete_cache()
        mnt.start()
    # A descent has the next folder listed ahead.
    for folder in (mnt, mnt / "dir"):
        os.listdir(folder)
    relay.settle()
    assert (share / "a").read_bytes() == DATA
    relay.resume()
    uploaded(mnt)
    os.listdir(mnt / "far")
    assert {(mnt / name).stat().st_size for name in others} == {7}
    assert_one_file(mnt, "a", "b", *others)


def test_an_edit_of_a_removed_name_reaches_a_name_that_the_mount_never_saw(share, relay, mount):
    link_on_disk(share, "seen/a", "unseen/b")
    mnt = mount("writeback", "nocase", *QUIET)  # the probe for case would count the links
    assert os.listdir(mnt / "seen") == ["a"]
    restart_offline(mnt, relay)
    (mnt / "seen/a").write_bytes(NEW)
    assert (mnt / "seen/a").stat().st_nlink == 1
    (mnt / "seen/a").unlink()
    go_online(mnt, relay)
    uploaded(mnt)
    assert_everywhere(mnt, {"seen": None, "unseen": None, "unseen/b": NEW})


def test_a_refused_edit_of_a_removed_name_takes_the_later_ones_along(share, relay, mount):
    link_on_disk(share, "seen/a", "unseen/b")
    mnt = mount("writeback", "nocase", *QUIET)
    assert os.listdir(mnt / "seen") == ["a"]
    relay.fail_with(DISK_FULL, "WRITE", count=ALWAYS)
    with opened(mnt / "seen/a", os.O_WRONLY | os.O_TRUNC) as fd:
        os.write(fd, b"first")
        assert mnt.ctl("sync", mnt, check=False).returncode == 1
        os.write(fd, b"second")
    (mnt / "seen/a").unlink()
    relay.resume()
    uploaded(mnt)
    assert (share / "unseen/b").read_bytes() in (DATA, b"", b"firstsecond")


def test_a_conflict_copy_of_a_linked_file_follows_renames(share, relay, mount):
    share.write("d/a", DATA)
    mnt = mount("writeback")
    snapshot(mnt)
    restart_offline(mnt, relay)
    os.link(mnt / "d/a", mnt / "twin")
    (mnt / "d/a").write_bytes(b"ours")
    (mnt / "d").rename(mnt / "e")
    (mnt / "e/a").rename(mnt / "e/z")
    share.put("d/a", NEW)
    go_online(mnt, relay)
    assert snapshot(uploaded(mnt)) == {"e": None, "e/a": NEW, "e/z": b"ours", "twin": NEW}


def test_a_name_that_was_taken_meanwhile_is_a_conflict(share, relay, mount):
    share.write("a", DATA)
    mnt = mount("writeback")
    os.listdir(mnt)
    restart_offline(mnt, relay)
    os.link(mnt / "a", mnt / "b")
    share.put("b", NEW)
    go_online(mnt, relay)
    mnt.ctl("sync", mnt, check=False)
    assert ((share / "b").read_bytes(), conflict_copies(share)) == (NEW, [DATA])
    wait_until(lambda: (mnt / "b").read_bytes() == NEW)


@both_modes
def test_without_links_programs_get_the_errno_that_they_expect(share, mount, mode):
    share.write("a", DATA)
    mnt = mount(mode, "backend=library")
    with fails_with(errno.EPERM):
        os.link(mnt / "a", mnt / "b")
    assert_everywhere(mnt, {"a": DATA})
