"""What others see of our renames and removals, and what we let them do to files that we use."""

import errno
import os
import re
import threading

import pytest
from operations import NEW, OLD
from writing import both_modes, fails_with, snapshot, uploaded, wait_for_watch

from rig import KB, MB, Background, read_tree, run, wait_until
from rig import client as smb

SUFFIX = r"\.cifscache-(old|gone)-([0-9a-f]{16})-[0-9a-f]{8}-\d+"


def comes_to_hold(share, expected):
    wait_until(lambda: set(os.listdir(share)) == set(expected), what="temporary names go")
    assert snapshot(share) == expected


@pytest.mark.smb2
@both_modes
def test_a_replaced_name_is_never_missing(share, relay, habits, mount, mode):
    share.write("cfg", OLD)
    share.write("draft", NEW)
    mnt = mount(mode)
    relay.set_link((0, 20))
    done = threading.Event()

    def keep_reading():
        while not done.wait(0.001):
            assert (share / "cfg").read_bytes() in (OLD, NEW)

    reader = Background(keep_reading)
    try:
        (mnt / "draft").rename(mnt / "cfg")
        uploaded(mnt)
    finally:
        done.set()
    reader.result()
    assert snapshot(share) == {"cfg": NEW}
    assert habits.repeats_requests or relay.counts()["SET_INFO"] == 1


@pytest.mark.smb2
@pytest.mark.concurrent
def test_of_two_mounts_that_replace_one_file_the_last_wins(share, mount):
    share.write("cfg", OLD)
    rounds = 30

    def keep_replacing(mnt, name):
        for number in range(rounds):
            (mnt / name).write_text(f"{name} {number}")
            (mnt / name).rename(mnt / "cfg")

    # Their files differ in size, since coarse times may not tell them apart.
    mounts = {name: mount() for name in ("a", "bbb")}
    for writer in [Background(keep_replacing, mnt, name) for name, mnt in mounts.items()]:
        writer.result()
    wait_until(lambda: os.listdir(share) == ["cfg"], what="nothing else is left")
    last = (share / "cfg").read_text()
    assert last in [f"{name} {rounds - 1}" for name in mounts]
    for mnt in mounts.values():
        wait_until(lambda mnt=mnt: (mnt / "cfg").read_text() == last)
        assert mnt.status()["conflicts"] == 0


@pytest.mark.smb2
@pytest.mark.not_under("windows", "cluster", reason="holds back one request, which gets repeated")
def test_a_rename_wins_over_a_file_that_comes_while_the_target_is_aside(
    share, relay, mount, program
):
    share.write("cfg", OLD)
    share.write("draft", NEW)
    mnt = mount()
    reader = program.open(mnt / "cfg", os.O_RDONLY)
    relay.withhold("SET_INFO")
    rename = Background(os.rename, mnt / "draft", mnt / "cfg")
    wait_until(lambda: not (share / "cfg").exists())
    share.write("cfg", b"theirs")
    relay.resume()
    rename.result()
    assert program.pread(reader, len(OLD), 0) == OLD
    program.close(reader)
    comes_to_hold(share, {"cfg": NEW})
    assert mnt.status()["conflicts"] == 0


@pytest.mark.smb2
def test_a_rename_in_steps_that_loses_its_answer_spares_a_new_source(share, relay, mount, program):
    share.write("log.1", OLD)
    share.write("log", NEW)
    mnt = mount()
    reader = program.open(mnt / "log.1", os.O_RDONLY)
    relay.withhold("SET_INFO", nth=2)
    rename = Background(os.rename, mnt / "log", mnt / "log.1")
    wait_until(lambda: not (share / "log").exists())
    share.write("log", b"theirs")
    relay.reset()
    relay.resume()
    rename.result()
    program.close(reader)
    comes_to_hold(share, {"log.1": NEW, "log": b"theirs"})


@pytest.mark.smb2
@both_modes
def test_a_target_that_they_hold_open_is_moved_aside(share, relay, mount, make_client, mode):
    share.write(".cfg", OLD)
    share.write("draft", NEW)
    they = make_client()
    handle = they.open(".cfg")
    mnt = mount(mode)
    relay.refuse_replacing()
    (mnt / "draft").rename(mnt / ".cfg")
    assert (uploaded(mnt) / ".cfg").read_bytes() == NEW
    assert relay.counts().strikes >= 3, "one step is tried more than once"
    (aside,) = set(os.listdir(share)) - {".cfg"}
    assert re.fullmatch("cfg" + SUFFIX, aside)
    assert os.listdir(mnt) == [".cfg"]
    assert they.ask(smb.read(len(OLD), handle))[0].body[16:] == OLD
    they.ask(smb.close(handle))
    comes_to_hold(share, {".cfg": NEW})


@pytest.mark.smb2
@pytest.mark.full
@both_modes
@pytest.mark.parametrize("when", ["before", "after"])
def test_moving_aside_survives_a_broken_connection(
    share, relay, mount, make_client, program, mode, when
):
    they = make_client()
    for nth in range(1, 100):
        share.write("cfg", OLD)
        share.write("draft", NEW)
        handle = they.open("cfg")
        mnt = mount(mode)
        fd = program.open(mnt / "cfg", os.O_RDONLY)
        relay.clear()
        relay.break_connection(when, "SET_INFO", nth)
        (mnt / "draft").rename(mnt / "cfg")
        assert (uploaded(mnt) / "cfg").read_bytes() == NEW
        relay.resume()
        assert program.read(fd, MB) == OLD
        program.close(fd)
        they.ask(smb.close(handle))
        comes_to_hold(share, {"cfg": NEW})
        mnt.unmount()
        if not relay.counts().trapped:
            break
    assert nth > 3


@both_modes
@pytest.mark.share_conf("veto files = /.*/")
def test_a_share_that_forbids_dot_files_allows_our_temporary_names(share, mount, program, mode):
    for name, content in {"cfg": OLD, "draft": NEW, "open": OLD}.items():
        share.write(name, content)
    mnt = mount(mode, "noprefetch")
    (mnt / "draft").rename(mnt / "cfg")
    fd = program.open(mnt / "open", os.O_RDONLY)
    (mnt / "open").unlink()
    uploaded(mnt)
    assert os.listdir(mnt) == ["cfg"]
    assert program.read(fd, MB) == OLD
    program.close(fd)
    comes_to_hold(share, {"cfg": NEW})


@pytest.mark.share_conf("vfs objects = recycle", "recycle:repository = bin")
def test_the_recycle_bin_gets_names_that_their_owner_knows(share, mount, program):
    share.write("report.txt", "old text")
    share.write("notes.txt", OLD)
    mnt = mount()
    run("sed", "-i", "s/old/new/", mnt / "report.txt")
    fd = program.open(mnt / "notes.txt", os.O_RDONLY)
    (mnt / "notes.txt").unlink()
    program.close(fd)
    wait_until(lambda: sorted(os.listdir(share)) == ["bin", "report.txt"])
    assert (share / "report.txt").read_text() == "new text"
    binned = {re.sub(SUFFIX, "", name): data for name, data in read_tree(share / "bin").items()}
    assert binned in ({"notes.txt": OLD}, {"notes.txt": OLD, "report.txt": b"old text"})


@pytest.mark.parametrize(
    ("name", "stem"),
    [("notes.txt", r"notes\.txt"), ("..rc", "rc"), ("é" * 127, "é+")],
    ids=["plain", "dots", "long"],
)
def test_a_file_removed_while_open_keeps_a_name_like_its_own(share, mount, program, name, stem):
    share.write(name, OLD)
    mnt = mount("noprefetch")
    fd = program.open(mnt / name, os.O_RDONLY)
    (mnt / name).unlink()
    (temporary,) = os.listdir(share)
    assert re.fullmatch(stem + SUFFIX, temporary)[1] == "gone"
    assert os.listdir(mnt) == os.listdir(mount()) == []
    assert program.read(fd, MB) == OLD
    program.close(fd)
    comes_to_hold(share, {})


def test_left_over_names_of_both_forms_go_if_they_are_ours(share, mount, program):
    share.write("file", OLD)
    mnt = mount()
    program.open(mnt / "file", os.O_RDONLY)
    (mnt / "file").unlink()
    journal = re.search(SUFFIX, *os.listdir(share))[2]
    mnt.kill()
    share.write(f".cifscache-gone-{journal}-01234567-1", OLD)
    theirs = [f"{stem}.cifscache-gone-0123456789abcdef-01234567-1" for stem in ("", "file")]
    for name in theirs:
        share.write(name, NEW)
    mnt.start().ctl("refresh", mnt)
    os.listdir(mnt)
    comes_to_hold(share, dict.fromkeys(theirs, NEW))


@pytest.mark.smb2
@pytest.mark.parametrize("access", [os.O_RDONLY, os.O_RDWR], ids=["reading", "writing"])
def test_they_rename_a_file_that_we_hold(share, relay, mount, program, access):
    data = share.write("file", 16 * MB)
    # The echo of our write would cause a stat, which can find the name gone before the watch tells.
    mnt = mount("timeout=100", "nowatch", "actimeo=600")
    fd = program.open(mnt / "file", access)
    if access == os.O_RDWR:
        program.pwrite(fd, data[:KB], 0)
        program.fsync(fd)
        relay.settle()
    relay.stall("READ")
    reader = Background(program.pread, fd, 2 * MB, MB)
    wait_until(lambda: relay.connections(stalled=True) and share.holds_open("file"))
    share.client("rename file moved")
    relay.resume()
    assert reader.result() == data[MB : 3 * MB]
    program.close(fd)
    assert snapshot(share) == {"moved": data}


@pytest.mark.smb2
def test_we_read_a_file_that_they_hold_with_delete_access(share, mount, make_client):
    data = share.write("file", 2 * MB)
    make_client().open("file", smb.READ_DATA | smb.DELETE)
    assert (mount() / "file").read_bytes() == data


@pytest.mark.smb2
def test_a_burst_of_their_changes_does_not_overflow_the_watch(share, relay, habits, mount):
    tree = share.make_tree(folders=8, files=2)
    share.write("busy/seed", 10)
    mnt = wait_for_watch(mount("actimeo=3600", "noprefetch"))
    assert read_tree(mnt / "tree") == tree
    assert os.listdir(mnt / "busy") == ["seed"]
    relay.set_link("wan")
    with share.burst(f"put {share / 'busy/seed'} busy/document-{n}.txt" for n in range(120)):
        wait_until(lambda: len(os.listdir(mnt / "busy")) == 121, interval=0.1)
    relay.settle()
    relay.clear()
    assert read_tree(mnt / "tree") == tree
    assert habits.repeats_requests or relay.counts().messages <= 2, "only the top is in doubt"


@pytest.mark.parametrize("origin", ["created", "found"])
def test_the_close_of_a_writer_whose_bytes_we_have_seen_is_no_conflict(
    share, mount, make_client, origin
):
    """Samba moves the mtime once more when a handle that has written twice is closed."""
    if origin == "found":
        share.write("file", b"")
    mnt = mount("writeback")
    if origin == "created":
        (mnt / "file").write_bytes(b"")
        uploaded(mnt)
    other = make_client()
    handle = other.open("file", smb.WRITE_DATA)
    other.ask(smb.write(b"their", 0, handle))
    other.ask(smb.write(b" bytes", 5, handle))
    mnt.ctl("refresh", mnt)
    assert (mnt / "file").read_bytes() == b"their bytes"

    with open(mnt / "file", "wb", buffering=0) as file:
        file.write(b"ours")
        other.ask(smb.close(handle))
    assert snapshot(uploaded(mnt)) == {"file": b"ours"}


WAYS_TO_TAKE_A_NAME = {
    "open": lambda mnt: (mnt / "name").write_bytes(NEW),
    "mkdir": lambda mnt: (mnt / "name").mkdir(),
    "rename": lambda mnt: (mnt / "draft").rename(mnt / "name"),
    "link": lambda mnt: os.link(mnt / "draft", mnt / "name"),
}


def remove_while_they_hold_it(share, mnt, they):
    share.write("name", OLD)
    share.write("draft", NEW)
    handle = they.open("name")
    mnt.ctl("refresh", mnt)
    (mnt / "name").unlink()
    assert (uploaded(mnt) / "name").exists()
    return handle


@pytest.mark.smb2
@both_modes
@pytest.mark.parametrize("way", WAYS_TO_TAKE_A_NAME)
@pytest.mark.parametrize("listed", [False, True], ids=["unlisted", "listed"])
def test_a_removed_name_is_taken_once_they_close_the_file(
    share, relay, mount, make_client, mode, way, listed
):
    mnt, they = mount(mode), make_client()
    handle = remove_while_they_hold_it(share, mnt, they)
    if listed:
        mnt.ctl("refresh", mnt)
        assert "draft" in os.listdir(mnt)
    relay.clear()
    taking = Background(WAYS_TO_TAKE_A_NAME[way], mnt)
    wait_until(lambda: relay.counts()["CREATE"] >= 6 or taking.done(), what="it has been refused")
    they.ask(smb.close(handle))
    taking.result()
    taken = uploaded(mnt) / "name"
    assert taken.is_dir() if way == "mkdir" else taken.read_bytes() == NEW
    assert set(os.listdir(share)) == {"name"} | ({"draft"} if way != "rename" else set())
    assert mnt.status()["conflicts"] == 0


def test_a_removed_name_that_they_keep_open_is_busy(share, mount, make_client):
    mnt = mount()
    remove_while_they_hold_it(share, mnt, make_client())
    with fails_with(errno.EBUSY):
        (mnt / "name").write_bytes(NEW)
    assert snapshot(share) == {"name": OLD, "draft": NEW}


@pytest.mark.smb2
@both_modes
@pytest.mark.parametrize(
    ("remover", "round_trip", "looks"),
    [("we", 40, True), ("we", 40, False), ("they", 0, True)],
)
def test_their_last_close_of_a_removed_file_spares_the_one_renamed_to_its_name(
    share, relay, mount, make_client, mode, remover, round_trip, looks
):
    relay.set_link((0, round_trip))
    mnt, they = mount(mode, "nowatch", "actimeo=600"), make_client()
    if remover == "we":
        handle = remove_while_they_hold_it(share, mnt, they)
    else:
        share.write("name", OLD)
        share.write("draft", NEW)
        handle = they.open("name")
        assert (mnt / "name").stat().st_size == len(OLD)
        share.client("del name")
    if looks and remover == "we":
        mnt.ctl("refresh", mnt)
        os.listdir(mnt)
    relay.clear()
    renaming = Background(os.rename, mnt / "draft", mnt / "name")
    wait_until(lambda: relay.counts()["CREATE"] >= 6 or not (share / "draft").exists())
    they.ask(smb.close(handle))
    renaming.result()
    assert snapshot(uploaded(mnt)) == {"name": NEW}
