"""Prefetch runs ahead of a process that walks, and leaves other processes alone."""

import os
import random

import pytest
from writing import opened, wait_for_watch

from rig import KB, MB, Background, random_bytes, read_tree, run, wait_until
from rig.scenarios import COMMANDS


def size_of(files):
    return sum(map(len, files.values()))


def frames(share, count, size=4 * KB):
    names = [f"frames/shot{number:04}.exr" for number in range(count)]
    return {name: share.write(name, size) for name in names}


def assert_mostly_prefetched(mnt, relay, files):
    assert relay.settle().read_bytes == size_of(files)
    assert mnt.status()["counters"]["prefetched_bytes"] >= size_of(files) / 2
    relay.set_link("direct")


@pytest.mark.concurrent
@pytest.mark.parametrize("walker", ["tar", "cp", "rsync", "xargs", "grep"])
def test_files_are_fetched_ahead_of_a_walker(share, relay, mount, tmp_path, walker):
    files = share.make_tree(folders=12, files=15)
    mnt = mount()
    relay.set_link("wan")
    run("bash", "-c", COMMANDS[walker], "bash", mnt / "tree", tmp_path)
    assert_mostly_prefetched(mnt, relay, files)
    assert read_tree(tmp_path / "copy" if walker in ("cp", "rsync") else mnt / "tree") == files


@pytest.mark.parametrize("order", ["shuffled", "numbered"])
def test_files_are_fetched_ahead_within_one_folder(share, relay, mount, order):
    files = frames(share, 150)
    mnt = mount("ro")
    relay.set_link("wan")
    if order == "shuffled":
        run("bash", "-c", COMMANDS["shuffled"], "bash", mnt / "frames")
    else:
        run("cat", *(mnt / name for name in files), text=False)
    assert_mostly_prefetched(mnt, relay, files)
    assert read_tree(mnt) == files


def test_a_file_that_is_opened_by_name_needs_no_read_request(share, relay, mount):
    files = frames(share, 150)
    mnt = mount()
    relay.set_link("wan")
    assert run("cat", *(mnt / name for name in files), text=False).stdout == b"".join(
        files.values()
    )
    assert mnt.status()["counters"]["reads"] < len(files) / 2


@pytest.mark.concurrent
def test_readers_that_meet_on_prefetched_files_follow_another_client(share, mount):
    files = frames(share, 200, 100 * KB)
    mnt = wait_for_watch(mount("actimeo=1"))
    command = ["cat", *(mnt / name for name in files)]
    readers = [Background(lambda: run(*command, text=False)) for _ in range(4)]
    for seed, name in enumerate(list(files)[5::10]):
        files[name] = random_bytes(100 * KB, seed)
        with opened(share / name) as fd:
            os.write(fd, files[name])
    assert [len(each.result().stdout) for each in readers] == [size_of(files)] * len(readers)
    wait_until(lambda: read_tree(mnt) == files, what="no page is stale")


def test_listings_are_fetched_ahead_of_a_descent(share, relay, mount):
    for number in range(30):
        share.write(f"tree/dir{number:02}/sub/file", 10)
    mnt = mount()
    relay.clear()
    walk = os.walk(mnt / "tree")
    for _ in range(6):
        next(walk)
    wait_until(lambda: relay.counts().listings >= 15)
    assert relay.settle()["READ"] == 0


@pytest.mark.parametrize("command", ["find", "du", "ls -lR"])
def test_a_walk_that_reads_nothing_fetches_no_data(share, relay, mount, command):
    share.make_tree(folders=15, files=5)
    mnt = mount("actimeo=3600")
    run(*command.split(), mnt / "tree")
    counts = relay.settle()
    assert counts["READ"] == 0
    assert counts.listings <= 15 + 2


@pytest.mark.parametrize("listed", [False, True])
def test_reading_one_file_fetches_no_other(share, relay, mount, listed):
    files = frames(share, 30)
    mnt = mount()
    if listed:
        run("ls", "-l", mnt / "frames")
    assert (
        run("cat", mnt / "frames/shot0007.exr", text=False).stdout == files["frames/shot0007.exr"]
    )
    assert relay.settle().read_bytes == 4 * KB


def test_unrelated_processes_do_not_add_up_to_a_walk(share, relay, mount):
    files = frames(share, 50)
    mnt = mount()
    for name in random.Random(1).sample(sorted(files), 8):
        run("cat", mnt / name, text=False)
    assert relay.settle().read_bytes == 8 * 4 * KB


def test_a_walk_that_stops_wastes_at_most_32_mb(share, relay, mount):
    content = bytes(100 * KB)
    names = [f"tree/dir{n // 40:02}/file{n:03}" for n in range(800)]
    for name in names:
        share.write(name, content)
    mnt = mount()
    run("sh", "-c", f'tar cf - -C "$1" tree | head -c {10 * MB} >/dev/null', "sh", mnt)
    assert 10 * MB < relay.settle(1).read_bytes <= 10 * MB + 32e6


def test_a_walk_does_not_fetch_large_files_that_it_skips(share, relay, mount):
    files = share.make_tree(folders=4, files=10)
    for folder in {os.path.dirname(name) for name in files}:
        share.write(f"tree/{folder}/film.mkv", 8 * MB)
    run("tar", "cf", "/dev/zero", "--exclude=*.mkv", "-C", mount(), "tree")
    assert relay.settle().read_bytes <= size_of(files) + 4 * MB


def test_noprefetch_fetches_only_what_is_asked_for(share, relay, mount):
    files = frames(share, 40)
    mnt = mount("noprefetch")
    run("cat", *(mnt / name for name in list(files)[:20]), text=False)
    assert relay.settle().read_bytes == 20 * 4 * KB


@pytest.mark.concurrent
def test_a_demand_read_passes_the_queue_of_prefetches(share, relay, mount):
    files = frames(share, 600, 16 * KB)
    urgent = share.write("urgent", 100)
    mnt = mount("actimeo=3600", "connections=4")
    assert (mnt / "urgent").exists()
    relay.set_link((100, 50))
    walker = Background(run, "tar", "cf", "/dev/zero", "-C", mnt, "frames")
    wait_until(lambda: relay.counts()["READ"] >= 30)
    assert (mnt / "urgent").read_bytes() == urgent
    assert relay.counts().read_bytes < size_of(files) / 2
    relay.set_link("direct")
    walker.result()


@pytest.mark.parametrize("loops", [["."], ["..", ".", "../dir"]])
def test_a_symlink_loop_does_not_make_prefetch_run_away(share, relay, mount, loops):
    for number in range(5):
        share.write(f"tree/dir/file{number}", 1000)
    for number, target in enumerate(loops):
        (share / f"tree/dir/loop{number}").symlink_to(target)
    mnt = mount("actimeo=3600")
    run("sh", "-c", 'find "$1" -maxdepth 4 -type f | xargs cat >/dev/null', "sh", mnt / "tree")
    assert relay.settle(1).listings < 500
