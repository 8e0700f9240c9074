"""A stat, a listing and a small read each take one message."""

import os

import pytest
from writing import snapshot

from rig import KB

pytestmark = [pytest.mark.smoke, pytest.mark.smb2]
QUIET = ("nowatch", "noprefetch", "actimeo=600")


def fill(share):
    for number in range(8):
        share.write(f"dir{number}/file", (number + 1) * KB)
    return snapshot(share)


@pytest.mark.parametrize("options", ["", "sign", "vers=2.0", "nocompound"])
def test_messages_for_each_question(share, relay, mount, options):
    data = share.write("dir/file", 60 * KB)
    mnt = mount(options, *QUIET)
    questions = [
        lambda: (mnt / "dir").is_dir(),
        lambda: not (mnt / "dir/missing").exists(),
        lambda: os.listdir(mnt / "dir") == ["file"],
        lambda: (mnt / "dir/file").read_bytes() == data,
    ]
    sent = []
    for question in questions:
        relay.clear()
        assert question()
        sent.append(relay.settle(0.1).messages)
    if options == "nocompound":
        assert sent == [3, 1, 4, 3]
    else:
        assert sent == [1, 1, 1, 1]
    assert share.handles() == []


def test_sealed_compounds_are_encrypted_whole(share, relay, mount):
    data = share.write("file", 60 * KB)
    mnt = mount("seal", *QUIET)
    assert os.listdir(mnt) == ["file"]
    relay.clear()
    assert (mnt / "file").read_bytes() == data
    counts = relay.settle(0.1)
    assert (counts.encrypted, counts.requests) == (1, 0)


@pytest.mark.parametrize("seconds", [0, 1, -86400, 1_700_000_000, 2**31 + 5, 15_000_000_000])
@pytest.mark.parametrize("order", [("", "nocompound"), ("nocompound", "")], ids=["first", "last"])
def test_both_ways_agree_on_versions(share, relay, mount, seconds, order):
    """Or the other way would find the cached files changed, and fetch them again."""
    names = ["plain", "read only", "é😀ß", "x" * 255, "@GMT-x"]
    for name in names:
        share.write(name, 3 * KB)
    share.client('setmode "read only" +r')
    for name in names:
        os.utime(share / name, ns=(0, seconds * 10**9 + 123_456_700 * bool(seconds)))

    def look(mnt):
        stats = {name: (mnt / name).stat() for name in names}
        assert snapshot(mnt) == snapshot(share)
        return {name: (s.st_ino, s.st_mode, s.st_mtime_ns) for name, s in stats.items()}

    mnt = mount(order[0], *QUIET)
    first = look(mnt)
    assert not first["read only"][1] & 0o200
    mnt.remount(order[1], *QUIET)
    relay.clear()
    assert look(mnt) == first
    assert relay.counts()["READ"] == 0


@pytest.mark.private_server("smb2 max trans = 65536", "smb2 max read = 65536")
def test_what_does_not_fit_comes_in_steps(share, mount):
    for number in range(1500):
        share.write(f"dir/file{number}", b"")
    share.write("large", 100 * KB)
    assert snapshot(mount()) == snapshot(share)
    assert share.handles() == []


def test_a_server_that_refuses_compounds_soon_gets_none(share, relay, mount):
    expected = fill(share)
    relay.spoil_compounds("unrelate")
    mnt = mount("connections=1", *QUIET)
    assert snapshot(mnt) == expected
    counts = relay.counts()
    assert counts.total_connections == 1
    assert 6 <= counts.related <= 9, "three compounds"
    assert counts["CLOSE"] == counts["CREATE"] + 3, "and each file of theirs closed by itself"


def test_a_firewall_that_cuts_compounds_soon_gets_none(share, relay, mount):
    expected = fill(share)
    relay.spoil_compounds("cut")
    mnt = mount("connections=1", *QUIET)
    assert snapshot(mnt) == expected
    assert relay.counts().cuts == 3
    assert "nocompound" in mnt.log()
    assert mnt.status()["network"]["outages"] == 0
