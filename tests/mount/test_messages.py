"""What each question and each change costs on the wire, and when the server is told to flush."""

import os

import pytest
from operations import NEW, OLD, QUIET, assert_done, look_around, perform, prepare, write
from statuses import DISK_FULL
from writing import both_modes, uploaded

from rig import ABOUT_FILES, ALWAYS, KB, Background, random_bytes, wait_until

pytestmark = pytest.mark.smb2


@pytest.fixture
def ready(share, relay, mount):
    def start(*options):
        prepare(share)
        mnt = mount(*options, *QUIET)
        look_around(mnt)
        relay.settle(0.1)
        relay.clear()
        return mnt

    return start


def sent(relay):
    """The messages since the last call, and the requests in them."""
    counts = relay.settle(0.1)
    relay.clear()
    return counts.messages, {name: counts[name] for name in ABOUT_FILES if counts[name]}


def one_message(**requests):
    return 1, {"CREATE": 1, **requests, "CLOSE": 1}


def test_each_question_is_one_message(share, relay, mount):
    prepare(share)
    mnt = mount(*QUIET)
    sent(relay)
    assert (mnt / "dir").is_dir()
    assert sent(relay) == one_message(QUERY_INFO=1)  # for the count of links
    look_around(mnt)
    assert sent(relay) == one_message(QUERY_DIRECTORY=2)
    assert (mnt / "dir/file").read_bytes() == OLD
    assert sent(relay) == one_message(READ=1)


def test_a_lookup_does_not_wait_for_a_long_listing(share, relay, mount):
    tree = {f"dir/{number}": b"x" * number for number in range(600)}
    for name, data in tree.items():
        share.write(name, data)
    mnt = mount(*QUIET, "connections=1")
    assert len(os.listdir(mnt / "dir")) == len(tree)
    mnt.remount()
    assert (mnt / "dir").is_dir()
    sent(relay)
    relay.withhold("QUERY_DIRECTORY")
    assert (mnt / "dir/7").stat().st_size == 7
    wait_until(lambda: relay.counts().strikes, what="the listing is withheld")
    relay.resume()
    assert sent(relay)[0] == 2
    assert all((mnt / name).stat().st_size == len(data) for name, data in tree.items())
    assert sent(relay)[0] == 0


def test_a_server_without_qfid_is_asked_for_the_id(share, relay, mount):
    prepare(share)
    mnt = mount(*QUIET)
    inode = (mnt / "dir/file").stat().st_ino
    mnt.unmount()
    mnt.delete_cache()
    relay.ignore_qfid()
    assert (mnt.start() / "dir").is_dir()
    assert relay.counts().strikes
    sent(relay)
    assert (mnt / "dir/file").stat().st_ino == inode
    assert sent(relay) == one_message(QUERY_INFO=2)


@pytest.mark.parametrize("operation", ["mkdir", "rmdir", "unlink", "rename", "replace"])
def test_a_change_of_names_is_one_message(relay, ready, operation):
    relay.set_link((0, 20))  # on a short link, a look at the target of a rename comes first
    mnt = ready()
    perform(mnt, operation)
    assert sent(relay)[0] == 1
    assert_done(mnt, operation)


@pytest.mark.parametrize("operation", ["create", "copy"])
def test_a_small_new_file_is_two_messages(relay, ready, operation):
    mnt = ready()
    perform(mnt, operation)
    messages, requests = sent(relay)
    assert (messages, requests["WRITE"]) == (2, 1)
    assert "FLUSH" not in requests
    assert_done(mnt, operation)


def test_so_is_a_file_that_fits_the_window(share, relay, ready):
    mnt = ready()
    data = random_bytes(400 * KB)
    (mnt / "dir/new").write_bytes(data)
    assert sent(relay)[0] == 2
    assert (share / "dir/new").read_bytes() == data


@pytest.mark.parametrize("options", ["", "nostrictsync", "sign"])
def test_with_writeback_it_is_one(relay, ready, options):
    mnt = ready("writeback", options)
    perform(mnt, "copy")
    assert sent(relay) == one_message(WRITE=1, SET_INFO=1, FLUSH=1)
    assert_done(mnt, "copy")


@both_modes
def test_nocompound_sends_each_request_alone(relay, ready, mode):
    mnt = ready(mode, "nocompound")
    perform(mnt, "copy")
    assert_done(mnt, "copy")
    assert relay.counts().related == 0


@pytest.mark.parametrize(
    ("options", "flushes"),
    [
        ("", 1),
        ("nostrictsync", 0),
        ("nostrictsync,strictsync", 1),
        ("nocompound", 1),
        ("backend=library", 0),
    ],
)
def test_fsync_flushes(relay, ready, options, flushes):
    mnt = ready(options)
    perform(mnt, "fsync")
    assert relay.settle(0.1)["FLUSH"] == flushes
    assert_done(mnt, "fsync")


def test_fsync_waits_for_the_flush(relay, ready, program):
    mnt = ready()
    fd = program.open(mnt / "dir/new", os.O_WRONLY | os.O_CREAT)
    program.write(fd, NEW)
    relay.withhold("FLUSH")
    syncing = Background(program.fsync, fd)
    relay.wait_for_trap()
    relay.settle(0.2)
    assert not syncing.done()
    relay.resume()
    syncing.result()
    program.close(fd)
    assert_done(mnt, "fsync")


@pytest.mark.parametrize("options", ["", "nostrictsync"])
def test_a_record_stays_in_the_journal_until_the_flush(relay, ready, options):
    mnt = ready("writeback", options)
    relay.withhold("FLUSH")
    write(mnt / "dir/file", os.O_APPEND)
    relay.wait_for_trap()
    relay.settle(0.2)
    assert mnt.status()["pending_uploads"] > 0
    relay.resume()
    uploaded(mnt)
    assert mnt.status()["pending_uploads"] == 0
    assert_done(mnt, "append")


def test_a_removal_stays_in_the_journal_while_its_flush_fails(relay, ready):
    mnt = ready("writeback")
    relay.fail_with(DISK_FULL, "FLUSH", count=ALWAYS)
    (mnt / "dir/file").unlink()
    assert mnt.ctl("sync", mnt, check=False).returncode == 1
    assert mnt.status()["pending_uploads"] == 1
    relay.resume()
    mnt.ctl("sync", mnt)
    assert_done(mnt, "unlink")
