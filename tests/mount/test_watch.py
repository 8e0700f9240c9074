"""Another client's changes show long before actimeo, which is an hour in these tests."""

import os
import time

import pytest
from changes import CHANGES, LOOKS, OnDisk, OverSmb, populate, view
from writing import errors_of

from rig import KB, MB, Background, random_bytes, read_tree, wait_until


@pytest.fixture
def watching(relay, mount):
    def start(*options, **keywords):
        mnt = mount("actimeo=3600", *options, **keywords)
        wait_until(lambda: relay.connections(watch=True))
        return mnt

    return start


def shows(look, expected):
    """Waits for a change. Reads that race with it may fail."""

    def matches():
        try:
            return look() == expected
        except OSError:
            return False

    try:
        wait_until(matches, interval=0.05)
    except AssertionError:
        assert look() == expected


@pytest.mark.concurrent
@pytest.mark.parametrize("look", LOOKS)
@pytest.mark.parametrize("access", ["rw", "ro"])
def test_every_change_shows(share, watching, access, look):
    for kind in CHANGES:
        populate(share / kind)
    mnt = watching(access)
    for kind in CHANGES:
        assert view(mnt / kind, look) == view(share / kind, look)
    # A handle of ours would make the server refuse a rename or a delete.
    wait_until(lambda: not share.handles())
    for kind, change in CHANGES.items():
        change(OverSmb(share, kind))
        shows(lambda kind=kind: {kind: view(mnt / kind, look)}, {kind: view(share / kind, look)})


@pytest.mark.smoke
@pytest.mark.parametrize("access", ["rw", "ro"])
def test_a_write_shows_to_a_process_that_holds_the_file(share, watching, access):
    old = share.write("a/b/file", 200 * KB)
    with open(watching(access) / "a/b/file", "rb", buffering=0) as file:
        assert file.read() == old
        new = share.put("a/b/file", random_bytes(300 * KB))
        shows(lambda: os.pread(file.fileno(), MB, 0), new)


def test_our_idle_handle_under_a_former_name_fails_no_rename(share, watching):
    data = share.write("old/file", 4 * MB)
    mnt = watching()
    assert os.listdir(mnt) == ["old"]
    assert (mnt / "old/file").read_bytes() == data
    wait_until(lambda: "NT_STATUS" not in share.client("rename old new", check=False))
    shows(lambda: os.listdir(mnt), ["new"])
    (mnt / "new/file").rename(mnt / "new/moved")
    assert (share / "new/moved").read_bytes() == data


def test_an_open_file_follows_the_rename_of_its_folder(share, watching):
    data = share.write("old/file", 4 * MB)
    mnt = watching()
    # Or the listing below could overtake the event, and would show a removal.
    assert os.listdir(mnt) == ["old"]
    with open(mnt / "old/file", "rb", buffering=0) as file:
        wait_until(lambda: not share.handles())
        share.client("rename old new")
        shows(lambda: os.listdir(mnt), ["new"])
        assert file.read() == data
        assert os.fstat(file.fileno()).st_ino == (mnt / "new/file").stat().st_ino


def test_a_write_drops_the_data_even_if_the_version_looks_the_same(share, watching):
    share.write("dir/file", 5000)
    restore_time = "utimes dir/file -1 -1 2001:09:09-01:46:40 -1"
    share.client(restore_time)
    new = share.write("source", 5000)
    mnt = watching()
    assert (mnt / "dir/file").read_bytes() != new
    wait_until(lambda: not share.handles())
    share.client(f"put {share / 'source'} dir/file; {restore_time}")
    shows((mnt / "dir/file").read_bytes, new)
    assert (mnt.remount() / "dir/file").read_bytes() == new


def test_a_change_costs_only_the_changed_file(share, relay, watching):
    files = share.make_tree(folders=3, files=10)
    mnt = watching()
    assert read_tree(mnt / "tree") == files
    wait_until(lambda: not share.handles())
    relay.clear()
    name = next(iter(files))
    files[name] = share.put(f"tree/{name}", 100)
    shows(lambda: read_tree(mnt / "tree"), files)
    assert relay.settle().read_bytes <= 500


def test_changes_show_in_a_mount_of_a_folder(share, watching):
    share.write("top/sub/file", 10)
    mnt = watching(source=f"{share.unc}/top")
    assert read_tree(mnt) == read_tree(share / "top")
    share.put("top/sub/new", 10)
    shows(lambda: read_tree(mnt), read_tree(share / "top"))


@pytest.mark.concurrent
def test_nothing_is_missed_when_events_overflow(share, relay, watching):
    for number in range(20):
        share.write(f"dir{number}/file", 10)
    mnt = watching("timeout=300")
    assert read_tree(mnt) == read_tree(share)
    wait_until(lambda: not share.handles())
    relay.stall_connection(*relay.connections(watch=True))
    with share.burst(f"rename dir{n}/file dir{n}/{'long' * 40}" for n in range(20)):
        relay.resume()
        shows(lambda: read_tree(mnt), read_tree(share))
    share.put("dir0/later", 10)
    shows(lambda: read_tree(mnt), read_tree(share))


@pytest.mark.concurrent
def test_a_lost_watch_is_armed_again_and_trusts_nothing_from_before(share, relay, watching):
    populate(share / "dir")
    mnt = watching()
    assert read_tree(mnt) == read_tree(share)
    wait_until(lambda: not share.handles())
    for kind in ("rewrite", "create"):
        CHANGES[kind](OnDisk(share, "dir"))
    relay.reset(*relay.connections(watch=True))
    shows(lambda: read_tree(mnt), read_tree(share))
    wait_until(lambda: relay.connections(watch=True))
    share.put("dir/later", 10)
    shows(lambda: read_tree(mnt), read_tree(share))


@pytest.mark.private_server("change notify = no")
def test_a_server_that_refuses_the_watch_gets_the_short_bound(share, relay, mount):
    share.write("dir/file", 10)
    mnt = mount()
    assert read_tree(mnt) == read_tree(share)
    share.put("dir/new", 10)
    time.sleep(1.05)
    assert read_tree(mnt) == read_tree(share)
    assert relay.counts()["CHANGE_NOTIFY"] <= 5


def test_nowatch_asks_for_no_notifications(share, relay, mount):
    share.write("file", 10)
    assert read_tree(mount("nowatch")) == read_tree(share)
    assert relay.counts()["CHANGE_NOTIFY"] == 0


def test_a_busy_share_causes_no_storm_of_listings(share, relay, watching):
    share.make_tree(folders=20, files=1)
    share.write("busy/seed", 10)
    mnt = watching()
    assert read_tree(mnt) == read_tree(share)
    relay.settle()
    relay.clear()
    with share.burst(f"put {share / 'busy/seed'} busy/{n}" for n in range(300)):
        assert relay.settle().listings <= 25, "nobody is looking, so there is nothing to list"
        shows(lambda: len(os.listdir(mnt / "busy")), 301)


@pytest.mark.concurrent
@pytest.mark.parametrize("access", ["rw", "ro"])
def test_a_stalled_read_holds_up_no_other_invalidation(share, relay, watching, access):
    share.write("dir/stuck", MB)
    share.write("dir/other", 5000)
    mnt = watching(access, "timeout=300", "noprefetch")
    (mnt / "dir/other").read_bytes()
    relay.withhold("READ")
    reader = Background((mnt / "dir/stuck").read_bytes)
    relay.wait_for_trap()
    stuck = share.put("dir/stuck", random_bytes(MB, "new"))
    other = share.put("dir/other", 6000)
    shows((mnt / "dir/other").read_bytes, other)
    assert not reader.done()
    relay.resume()
    reader.exception()
    shows((mnt / "dir/stuck").read_bytes, stuck)


@pytest.mark.smb2
def test_a_busy_share_reports_in_batches(share, relay, watching):
    mnt = watching()
    assert os.listdir(mnt) == []
    relay.clear()
    start = time.monotonic()
    with share.burst(f"mkdir {number}" for number in range(500)):
        wait_until(lambda: len(os.listdir(mnt)) == 500, interval=0.1)
    requests = relay.counts()["CHANGE_NOTIFY"]
    assert requests <= 2 * (1 + (time.monotonic() - start) / 0.01), "two watches, each 10 ms"


@pytest.mark.smb2
def test_the_rotation_of_a_file_that_we_are_writing_shows(share, watching, program):
    mnt = watching()
    fd = program.open(mnt / "log", os.O_WRONLY | os.O_CREAT)
    rotation = Background(lambda: (share.insist("rename log log.1"), share.put("log", b"theirs")))
    rounds_left = 5
    while rounds_left:
        program.pwrite(fd, b"ours", 0)
        time.sleep(0.05)
        rounds_left -= rotation.done()
    rotation.result()
    errors_of((program.close, fd))
    shows((mnt / "log").read_bytes, b"theirs")


def test_the_new_name_of_a_file_that_we_have_just_written_shows(share, watching):
    mnt = watching()
    (mnt / "job.asked").write_bytes(b"work")
    assert not (mnt / "job.done").exists()
    share.insist("rename job.asked job.done")
    shows((mnt / "job.done").exists, True)


def test_a_missing_name_shows_in_a_folder_that_has_replaced_its_own(share, watching):
    share.write("draft/result", b"done")
    (share / "out").mkdir()
    mnt = watching()
    assert not (mnt / "out/result").exists()
    seen = mnt.status()["counters"]["changes_seen"]
    share.client("rmdir out; rename draft out")
    wait_until(lambda: mnt.status()["counters"]["changes_seen"] >= seen + 2)
    shows((mnt / "out/result").exists, True)
