"""Listings, attributes and inode numbers persist, and one listing revalidates a whole folder."""

import os
import random
import time

import pytest

from rig import random_bytes, read_tree, run, wait_until

OLD_TIME = 1_500_000_000


def inode_numbers(top):
    return {str(path.relative_to(top)): path.stat().st_ino for path in top.rglob("*")}


@pytest.mark.smoke
@pytest.mark.parametrize("access", ["rw", "ro"])
def test_a_cached_tree_costs_one_listing_for_each_folder(share, relay, mount, access):
    files = share.make_tree(folders=12, files=25)
    mnt = mount(access, "actimeo=3600")
    assert read_tree(mnt / "tree") == files
    mnt.remount()
    relay.clear()
    assert read_tree(mnt / "tree") == files
    counts = relay.settle()
    assert counts["READ"] == 0
    assert counts.listings <= 12 + 2
    assert counts["CREATE"] <= counts.listings + 4


def test_only_changed_files_lose_their_data(share, relay, mount):
    files = share.make_tree(folders=5, files=20)
    mnt = mount()
    assert read_tree(mnt / "tree") == files
    mnt.unmount()
    changed = random.Random(1).sample(sorted(files), 5)
    for name in changed:
        files[name] = share.write(f"tree/{name}", random_bytes(len(files[name])), age=60)
    relay.clear()
    assert read_tree(mnt.start() / "tree") == files
    assert relay.settle().read_bytes == sum(len(files[name]) for name in changed)


def test_stats_of_a_stale_folder_share_one_listing(share, relay, mount):
    names = [f"dir/file{number}" for number in range(100)]
    for name in names:
        share.write(name, 7)
    mnt = mount("actimeo=3600")
    assert len(os.listdir(mnt / "dir")) == 100
    mnt.remount()
    relay.clear()
    assert all((mnt / name).stat().st_size == 7 for name in names)
    assert relay.counts()["CREATE"] <= 6


def test_a_listing_answers_for_missing_names(share, relay, mount):
    share.write("dir/file", 1)
    mnt = mount("actimeo=3600")
    assert os.listdir(mnt / "dir") == ["file"]
    relay.settle()
    relay.clear()
    assert not any((mnt / f"dir/missing{number}").exists() for number in range(100))
    assert relay.counts().requests == 0


def test_a_search_path_costs_few_requests(share, relay, mount):
    """A compiler looks for many missing names in a folder that it never lists."""
    share.write("include/present.h", 1)
    mnt = mount("actimeo=3600")
    relay.clear()
    assert not any((mnt / f"include/missing{number}.h").exists() for number in range(100))
    assert relay.counts()["CREATE"] <= 12


def test_inode_numbers_are_distinct_and_survive_a_remount(share, mount):
    share.make_tree(folders=4, files=5)
    mnt = mount()
    before = inode_numbers(mnt.path)
    assert len(set(before.values())) == len(before) == 25
    assert [entry.inode() for entry in os.scandir(mnt)] == [before["tree"]]
    mnt.drop_kernel_caches()
    assert inode_numbers(mnt.path) == before
    share.write("tree/added", 1)
    after = inode_numbers(mnt.remount().path)
    assert after.pop("tree/added") not in before.values()
    assert after == before


def test_an_open_folder_can_be_listed_again(share, mount):
    share.write("dir/one", 1)
    fd = os.open(mount("actimeo=1") / "dir", os.O_RDONLY)
    try:
        assert os.listdir(fd) == ["one"]
        share.write("dir/two", 1)
        time.sleep(1.05)
        assert sorted(os.listdir(fd)) == ["one", "two"]
    finally:
        os.close(fd)


def test_listings_have_dot_and_dot_dot(share, mount):
    (share / "empty").mkdir()
    assert run("ls", "-a", mount() / "empty").stdout.split() == [".", ".."]


def test_a_deep_path(share, mount):
    name = "/".join(f"level{number}" for number in range(60)) + "/file"
    data = share.write(name, 100)
    mnt = mount()
    assert (mnt / name).read_bytes() == data
    assert (mnt.remount() / name).read_bytes() == data


def test_a_folder_does_not_get_its_old_time_back_while_its_changes_wait(share, mount, program):
    """rsync would leave the time alone, and the upload would then move it."""
    (share / "folder").mkdir()
    mnt = mount("writeback", "actimeo=0")
    os.utime(mnt / "folder", (0, OLD_TIME))
    mnt.ctl("sync", mnt)
    fd = program.open(mnt / "folder/new", os.O_WRONLY | os.O_CREAT)
    assert os.listdir(mnt) == ["folder"]
    assert (mnt / "folder").stat().st_mtime > OLD_TIME
    program.close(fd)
    mnt.ctl("sync", mnt)
    os.utime(share / "folder", (0, OLD_TIME))
    assert (mnt / "folder").stat().st_mtime == OLD_TIME


@pytest.mark.smb2
def test_their_change_moves_the_time_of_a_folder_whose_changes_wait(share, relay, mount):
    (share / "folder").mkdir()
    mnt = mount("writeback", "actimeo=0")
    relay.withhold("WRITE")
    (mnt / "folder/new").write_bytes(b"data")
    relay.wait_for_trap()
    wait_until((share / "folder/new").exists)
    later = int(time.time()) // 2 * 2 + 100
    os.utime(share / "folder", (0, later))
    assert (mnt / "folder").stat().st_mtime == later
