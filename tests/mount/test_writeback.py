"""The journal: writing without the server, and what becomes of it."""

import errno
import os

import pytest
from writing import assert_everywhere, fails_with, go_online, opened, restart_offline, snapshot

from rig import ALWAYS, KB, MB, Background, MountError, random_bytes, run, wait_until


def make_changes(mnt):
    """Needs "old" and "gone" on the server. Returns what the share should then hold."""
    data = random_bytes(300 * KB)
    (mnt / "dir").mkdir()
    (mnt / "dir/temporary").write_bytes(data)
    (mnt / "dir/temporary").rename(mnt / "dir/new")
    with opened(mnt / "old", os.O_WRONLY | os.O_APPEND) as fd:
        os.write(fd, b" and more")
    (mnt / "old").rename(mnt / "dir/old")
    (mnt / "dir").rename(mnt / "moved")
    (mnt / "gone").unlink()
    return {"moved": None, "moved/new": data, "moved/old": b"old and more"}


@pytest.fixture
def offline(share, relay, mount):
    """A writeback mount that has read its share and then lost the server."""
    share.write("old", b"old")
    share.write("gone", b"gone")
    mnt = mount("writeback")
    snapshot(mnt)
    restart_offline(mnt, relay)
    return mnt


def test_no_call_waits_for_the_server(relay, mount):
    mnt = mount("writeback", "actimeo=600")
    assert os.listdir(mnt) == []
    relay.silence()
    (mnt / "dir").mkdir()
    with opened(mnt / "dir/file") as fd:
        os.write(fd, b"data")
        os.fsync(fd)
    (mnt / "dir/file").rename(mnt / "file")
    status = mnt.status()
    assert status["state"] == "online" and status["pending_bytes"] == 4
    relay.resume()
    assert_everywhere(mnt, {"dir": None, "file": b"data"})
    wait_until(lambda: mnt.status()["journal"]["used"] == 0)


def test_writing_goes_on_offline(share, relay, offline):
    expected = make_changes(offline)
    assert snapshot(offline) == expected
    assert offline.ctl("sync", offline, check=False).returncode != 0
    go_online(offline, relay)
    wait_until(lambda: offline.status()["pending_uploads"] == 0)
    assert snapshot(share) == expected


def test_a_file_that_is_deleted_before_its_upload_never_reaches_the_server(offline):
    (offline / "temporary").write_bytes(random_bytes(300 * KB))
    wait_until(lambda: offline.status()["pending_bytes"] == 300 * KB)
    (offline / "temporary").unlink()
    wait_until(lambda: offline.status()["journal"]["used"] == 0)


def test_unmounting_drains_the_journal(share, relay, mount):
    share.write("old", b"old")
    share.write("gone", b"gone")
    mnt = mount("writeback")
    relay.set_link("wan")
    expected = make_changes(mnt)
    mnt.unmount()
    assert snapshot(share) == expected


def test_pending_changes_outlast_an_unmount_and_the_cache(share, relay, offline):
    expected = make_changes(offline)
    offline.unmount()
    assert "journal" in offline.log()
    assert snapshot(offline.start()) == expected
    offline.unmount()
    offline.delete_cache()
    relay.resume()
    offline.remount("rw")
    assert snapshot(offline) == expected
    offline.ctl("sync", offline)
    assert_everywhere(offline, expected)


def test_a_mount_reports_pending_writes_of_another_share(server, relay, mount, offline, tmp_path):
    make_changes(offline)
    offline.unmount()
    relay.resume()
    (tmp_path / "other").mkdir()
    other = server.add_share(tmp_path / "other")
    mnt = mount(f"state_dir={offline.state_dir}", share=other)
    wait_until(lambda: "belong to no running mount" in mnt.log())
    assert os.listdir(other) == []


def test_independent_files_are_uploaded_in_parallel(relay, mount):
    mnt = mount("writeback")
    relay.set_link("wan")
    relay.withhold("WRITE", count=ALWAYS)
    files = {f"file{number}": b"data" for number in range(20)}
    for name, data in files.items():
        (mnt / name).write_bytes(data)
    wait_until(lambda: relay.counts().trapped >= 2)
    relay.resume()
    assert_everywhere(mnt, files)


def test_a_file_larger_than_the_journal_passes_through_it(mount):
    mnt = mount("writeback", "journal_size=1M")
    data = random_bytes(6 * MB)
    (mnt / "big").write_bytes(data)
    assert_everywhere(mnt, {"big": data})


def test_writers_wait_for_a_full_journal(relay, mount):
    mnt = mount("writeback", "journal_size=1M")
    data = random_bytes(3 * MB)
    relay.stall("WRITE")
    writer = Background((mnt / "big").write_bytes, data)
    relay.wait_for_stall()
    relay.settle()
    assert not writer.done() and mnt.status()["journal"]["used"] <= MB
    relay.resume()
    writer.result()
    assert_everywhere(mnt, {"big": data})


def write_until_full(path, data):
    written = 0
    with opened(path) as fd, fails_with(errno.ENOSPC):
        while written < len(data):
            written += os.write(fd, data[written : written + 64 * KB])
    assert written > 0
    return data[:written]


@pytest.mark.parametrize("limit", ["journal_size", "disk"])
def test_enospc_offline_drops_nothing(relay, mount, limit):
    mnt = mount("writeback", limit != "disk" and "journal_size=1M", start=False)
    mnt.state_dir.mkdir()
    size = "1M" if limit == "disk" else "9M"
    run("mount", "-t", "tmpfs", "-o", f"size={size},mode=700", "none", mnt.state_dir)
    try:
        assert os.listdir(mnt.start()) == []
        restart_offline(mnt, relay)
        accepted = write_until_full(mnt / "big", random_bytes(2 * MB))
        go_online(mnt, relay)
        (mnt / "later").write_bytes(random_bytes(500 * KB))
        assert_everywhere(mnt, {"big": accepted, "later": random_bytes(500 * KB)})
    finally:
        run("umount", "--lazy", mnt.state_dir)


def test_an_unusable_state_dir_stops_only_writeback(share, mount, tmp_path):
    (tmp_path / "plain").touch()
    unusable = f"state_dir={tmp_path}/plain/state"
    with pytest.raises(MountError, match="journal"):
        mount("writeback", unusable)
    share.write("file", b"old")
    mnt = mount(unusable)
    (mnt / "temporary").write_bytes(b"new")
    (mnt / "temporary").rename(mnt / "file")
    assert_everywhere(mnt, {"file": b"new"})


def test_a_file_that_may_have_lost_an_edit_waits_for_sync(share, relay, offline):
    (offline / "suspect").write_bytes(b"what is left")
    (offline / "lost-folder").mkdir()
    offline.unmount()
    (segment,) = offline.state_dir.rglob("*.log")
    segment.write_bytes(segment.read_bytes().replace(b"lost-folder", b"lost-fodder", 1))
    relay.resume()
    assert [problem["path"] for problem in offline.start().status()["problems"]] == ["suspect"]
    assert (offline.remount() / "suspect").read_bytes() == b"what is left"
    assert not (share / "suspect").exists()
    offline.ctl("sync", offline)
    assert_everywhere(offline, {"old": b"old", "gone": b"gone", "suspect": b"what is left"})


def test_a_damaged_journal_uploads_no_wrong_byte(share, relay, offline):
    (offline / "damaged").write_bytes(b"precious" * 100)
    (offline / "sound").write_bytes(b"sound")
    offline.unmount()
    (segment,) = offline.state_dir.rglob("*.log")
    segment.write_bytes(segment.read_bytes().replace(b"precious", b"previous", 1))
    relay.resume()
    offline.start()
    assert offline.ctl("sync", offline, check=False).returncode != 0
    assert "damaged" in offline.log()
    assert [problem["path"] for problem in offline.status()["problems"]] == ["damaged"]
    assert (share / "sound").read_bytes() == b"sound"
    assert not (share / "damaged").exists()
