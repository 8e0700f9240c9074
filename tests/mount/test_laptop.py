"""Conflicts, pins, events and stranded changes, as someone on a journey meets them."""

import json
import os
import shutil
import subprocess

import pytest
from outages import SHORT
from writing import (
    conflict_copies,
    go_offline,
    go_online,
    opened,
    restart_offline,
    snapshot,
    uploaded,
    wait_for_watch,
)

from rig import CTL, KB, MB, ROOT, MountError, random_bytes, run, wait_until

BY_US_OR_THEM = [
    "us",
    pytest.param("them", marks=pytest.mark.not_under("nas", reason="needs the watch")),
]


def report(mnt, *arguments):
    return json.loads(mnt.ctl("--json", *arguments, check=False).stdout)


def is_ready(mnt):
    return mnt.ctl("status", "--check", mnt, check=False).returncode == 0


def pin_states(mnt):
    return {pin["path"]: pin for pin in report(mnt, "status", "--check", mnt)["pin_states"]}


@pytest.fixture
def conflicted(share, relay, mount):
    share.write("folder/plan.txt", b"base")
    mnt = mount("writeback")
    snapshot(mnt)
    restart_offline(mnt, relay)
    (mnt / "folder/plan.txt").write_bytes(b"ours")
    share.write("folder/plan.txt", b"theirs", age=60)
    go_online(mnt, relay)
    assert "folder/plan.txt" in mnt.ctl("sync", mnt).stdout
    return mnt


def test_a_conflict_outlasts_a_kill_and_a_rename(share, conflicted):
    conflicted.kill()
    mnt = conflicted.start()
    assert "plan.txt" in mnt.ctl("status", "--check", mnt, check=False).stdout and not is_ready(mnt)
    os.rename(mnt / "folder", mnt / "moved")
    uploaded(mnt)
    (conflict,) = report(mnt.remount(), "conflicts", mnt)
    assert conflict["path"] == "moved/plan.txt"
    assert (conflict["ours"]["size"], conflict["theirs"]["size"]) == (4, 6)
    assert conflict["theirs"]["mtime"] == pytest.approx((share / "moved/plan.txt").stat().st_mtime)
    assert (share / conflict["copy"]).read_bytes() == b"ours"


@pytest.mark.parametrize(
    ("side", "kept", "copies"),
    [("ours", b"ours", []), ("theirs", b"theirs", []), ("both", b"theirs", [b"ours"])],
)
def test_a_conflict_is_resolved(share, conflicted, side, kept, copies):
    mnt = conflicted
    snapshot(mnt)
    mnt.ctl("resolve", f"--{side}", mnt / "folder/plan.txt")
    assert (share / "folder/plan.txt").read_bytes() == kept
    assert conflict_copies(share / "folder") == copies and snapshot(mnt) == snapshot(share)
    assert is_ready(mnt.remount())
    assert "no conflict" in mnt.ctl("resolve", "--both", mnt, check=False).stderr


@pytest.mark.share_conf("case sensitive = yes")
def test_commands_and_renames_leave_another_spelling_alone(share, relay, mount, tmp_path):
    names = ["docs/plan", "docs/PLAN", "Docs/plan"]
    for name in names:
        share.write(name, b"base")
    mnt = mount("writeback")
    snapshot(mnt)
    mnt.ctl("pin", mnt / "docs")
    restart_offline(mnt, relay)
    for name in names:
        (mnt / name).write_text(f"our {name}")
        share.write(name, b"theirs", age=60)
    mnt.ctl("export", mnt / "Docs", tmp_path / "saved")
    assert snapshot(tmp_path / "saved") == {"plan": b"our Docs/plan"}
    go_online(mnt, relay)
    uploaded(mnt)
    assert [each["path"] for each in report(mnt, "conflicts", mnt / "Docs")] == ["Docs/plan"]

    mnt.ctl("resolve", "--theirs", mnt / "docs/PLAN")
    assert conflict_copies(share / "docs") == [b"our docs/plan"]
    os.rename(mnt / "Docs", mnt / "moved")
    uploaded(mnt)
    paths = {each["path"] for each in report(mnt, "conflicts", mnt)}
    assert paths == {"docs/plan", "moved/plan"}
    assert list(pin_states(mnt)) == ["docs"]


def test_writes_that_wait_in_memory_forbid_leaving_and_a_restart(share, relay, mount, program):
    share.write("file", "old")
    mnt = mount("hard", "timeout=1")
    fd = program.open(mnt / "file", os.O_WRONLY)
    go_offline(mnt, relay)
    program.pwrite(fd, b"new", 0)
    status = report(mnt, "status", "--check", mnt)
    assert (status["ready"], status["pending_uploads"], status["pending_bytes"]) == (False, 1, 3)
    result = mnt.ctl("restart", mnt.path, check=False)
    assert result.returncode == 1 and "would be lost" in result.stderr
    go_online(mnt, relay)
    program.close(fd)
    assert is_ready(mnt) and (share / "file").read_bytes() == b"new"


def test_the_check_finds_a_mount_that_is_detached_and_still_in_use(share, relay, mount, program):
    mnt = mount("writeback")
    snapshot(mnt)
    restart_offline(mnt, relay)
    (mnt / "file").write_bytes(b"ours")
    fd = program.open(mnt / "file", os.O_RDONLY)
    run("umount", "--lazy", "-c", mnt)
    status = report(mnt, "status", "--check", mnt)
    assert status["pending_uploads"] and not status["ready"]
    relay.resume()
    wait_until(lambda: snapshot(share) == {"file": b"ours"}, 60)
    program.close(fd)
    assert mnt.wait_exit() == 0


def test_ours_does_not_overwrite_what_they_have_changed_again(share, conflicted):
    share.write("folder/plan.txt", b"newer", age=30)
    assert "changed again" in conflicted.ctl("resolve", "--ours", conflicted, check=False).stderr
    assert (share / "folder/plan.txt").read_bytes() == b"newer"
    assert conflicted.status()["conflicts"] == 1
    conflicted.ctl("resolve", "--ours", conflicted)
    assert snapshot(share) == {"folder": None, "folder/plan.txt": b"ours"}


def test_ours_comes_back_where_they_have_deleted_the_file(share, conflicted):
    (share / "folder/plan.txt").unlink()
    conflicted.ctl("resolve", "--ours", conflicted)
    assert snapshot(conflicted) == snapshot(share) == {"folder": None, "folder/plan.txt": b"ours"}


@pytest.mark.parametrize("by", BY_US_OR_THEM)
def test_deleting_the_copy_ends_a_conflict(share, conflicted, by):
    (conflict,) = report(conflicted, "conflicts", conflicted)
    if by == "us":
        (conflicted / conflict["copy"]).unlink()
    else:
        share.insist(f'del "{conflict["copy"]}"')
    wait_until(lambda: not conflicted.status()["conflicts"])
    assert not conflicted.remount().status()["conflicts"]


def test_a_removal_that_was_left_undone_can_be_repeated(share, relay, mount):
    share.write("file", b"base")
    mnt = mount("writeback")
    snapshot(mnt)
    restart_offline(mnt, relay)
    (mnt / "file").unlink()
    share.write("file", b"theirs", age=60)
    go_online(mnt, relay)
    assert os.listdir(uploaded(mnt)) == ["file"]
    mnt.ctl("resolve", "--ours", mnt / "file")
    assert os.listdir(share) == os.listdir(mnt) == []


@pytest.mark.parametrize("name", ["conflicts", "share"])
def test_a_newer_format_is_refused_and_left_alone(conflicted, name):
    conflicted.unmount()
    (path,) = conflicted.state_dir.glob(f"*/{name}")
    path.write_text(text := f"cifscache {name} 2\nsomething\n")
    with pytest.raises(MountError, match="newer"):
        conflicted.start()
    assert path.read_text() == text


def test_a_pin_can_be_browsed_to_offline(share, relay, mount):
    data = share.write("clients/acme/proj/file", 200 * KB)
    share.write("clients/other/file", b"")
    mnt = mount("noprefetch")
    mnt.ctl("pin", mnt / "clients/acme/proj")
    assert pin_states(mnt)["clients/acme/proj"]["complete"]
    restart_offline(mnt, relay)
    assert [sorted(os.listdir(mnt / path)) for path in ("", "clients", "clients/acme")] == [
        ["clients"],
        ["acme", "other"],
        ["proj"],
    ]
    assert (mnt / "clients/acme/proj/file").read_bytes() == data
    assert os.statvfs(mnt).f_blocks and is_ready(mnt)
    assert not pin_states(mnt)["clients/acme/proj"]["current"]
    mnt.unmount()
    mnt.delete_cache()
    relay.resume()
    relay.stall("READ")
    assert not is_ready(mnt.start())


@pytest.mark.parametrize("by", BY_US_OR_THEM)
def test_a_pin_follows_a_rename(share, mount, by):
    share.write("top/draft/file", b"data")
    mnt = wait_for_watch(mount("writeback"))
    mnt.ctl("pin", mnt / "top/draft")
    for old, new, pin in [("top/draft", "top/final", "top/final"), ("top", "peak", "peak/final")]:
        if by == "us":
            os.rename(mnt / old, mnt / new)
        else:
            share.insist(f"rename {old} {new}")
        wait_until(lambda pin=pin: mnt.status()["pins"] == [pin])
    assert mnt.remount().status()["pins"] == ["peak/final"] and is_ready(mnt)


def test_the_pin_of_a_file_stays_when_an_editor_saves_it(share, mount):
    share.write("notes", b"old")
    mnt = mount()
    mnt.ctl("pin", mnt / "notes")
    os.rename(mnt / "notes", mnt / "notes~")
    wait_until(lambda: mnt.status()["pins"] == ["notes~"])
    (mnt / "notes").write_bytes(b"new")
    wait_until(lambda: mnt.status()["pins"] == ["notes"])


@pytest.mark.share_conf("force user = nobody")
def test_status_says_what_a_pin_lacks_and_why(share, mount):
    share.write("project/first", MB)
    share.write("gone/file", b"data")
    mnt = mount("cache_size=16M", "actimeo=0", "nowatch", "nocache=*.iso")
    mnt.ctl("pin", mnt / "project", mnt / "gone")
    share.write("project/secret", b"data")
    (share / "project/secret").chmod(0o600)
    share.write("project/huge", 20 * MB)
    share.write("project/disk.iso", b"data")
    shutil.rmtree(share / "gone")
    expected = {
        "project/secret": "Permission denied",
        "project/huge": "the pins have outgrown cache_size",
        "project/disk.iso": "the mount's options keep it out of the cache",
        "gone": "No such file or directory",
    }

    def lacks():
        pins = mnt.status()["pin_states"]
        return {each["path"]: each["why"] for pin in pins for each in pin["missing"]}

    wait_until(lambda: lacks() == expected, 30)
    result = mnt.ctl("status", "--check", mnt, check=False)
    assert result.returncode == 1 and all(why in result.stdout for why in expected.values())


@pytest.mark.parametrize("seconds", [7, pytest.param(70, marks=pytest.mark.full)])
def test_idle_pins_cost_nothing_under_a_watch(share, relay, mount, seconds):
    for number in range(200):
        share.write(f"pinned/{number}/file", b"data")
    mnt = wait_for_watch(mount("actimeo=5" if seconds < 70 else ""))
    mnt.ctl("pin", mnt / "pinned")
    wait_until(lambda: mnt.status()["pin_states"][0]["current"])
    relay.settle(1.5)
    relay.clear()
    run("sleep", seconds)
    assert relay.counts()["CREATE"] == 0


def test_events_tell_the_story_of_a_journey(share, relay, mount, tmp_path):
    share.write("file", b"base")
    share.write("pinned/file", b"data")
    (share / "locked").mkdir()
    mnt = mount("writeback", SHORT)
    snapshot(mnt)
    mnt.ctl("pin", mnt / "pinned")
    (tmp_path / "notify-send").write_text(f'#!/bin/sh\necho "$4" >>{tmp_path}/shown\n')
    (tmp_path / "notify-send").chmod(0o755)
    path = f"{tmp_path}:{CTL.parent}:{os.environ['PATH']}"
    notifier = subprocess.Popen([ROOT / "contrib/cifscache-notify", mnt], env={"PATH": path})
    follower = subprocess.Popen([CTL, "events", "--json", mnt], stdout=subprocess.PIPE)

    def expect(*wanted):
        missing = set(wanted)
        while missing:
            event = json.loads(follower.stdout.readline())
            missing.discard((event["event"], event["path"]))

    expect(("online", None))
    for succeed in (mnt.restart, mnt.kill_daemon):
        succeed()
        expect(("online", None))
    go_offline(mnt, relay)
    expect(("offline", None))
    (mnt / "file").write_bytes(b"ours")
    share.write("file", b"theirs", age=60)
    shutil.rmtree(share / "pinned")
    go_online(mnt, relay)
    expect(("online", None), ("conflict", "file"), ("uploaded", None), ("pin_incomplete", "pinned"))
    run("chattr", "+i", share / "locked")
    try:
        (mnt / "locked/new").write_bytes(b"data")
        expect(("refused", "locked/new"))
    finally:
        run("chattr", "-i", share / "locked")
    mnt.unmount()
    follower.stdout.close()
    assert (follower.wait(20), notifier.wait(20)) == (0, 0)
    shown = set((tmp_path / "shown").read_text().splitlines())
    assert {"Changed on both sides", "Back online", "All changes are uploaded"} <= shown


EDITED = {"new": None, "new/file": b"made offline", "edited": b"ours" + bytes(300 * KB - 4)}


@pytest.fixture
def stranded(share, relay, mount):
    """A mount that has ended offline, and the name of what it has stored."""
    share.write("edited", bytes(300 * KB))
    mnt = mount("writeback")
    snapshot(mnt)
    restart_offline(mnt, relay)
    (mnt / "new").mkdir()
    (mnt / "new/draft").write_bytes(b"made offline")
    os.rename(mnt / "new/draft", mnt / "new/file")
    with opened(mnt / "edited") as fd:
        os.write(fd, b"ours")
    mnt.unmount()
    (store,) = report(mnt, "caches", mnt.state_dir)
    assert (store["source"], store["mounted"], store["pending_changes"]) == (share.unc, False, 4)
    assert store["size"] >= 300 * KB
    return mnt, store["name"]


def test_stranded_changes_are_shown_and_can_be_sent_under_another_name(share, relay, stranded):
    mnt, name = stranded
    relay.resume()
    mnt.source = f"//localhost/{share.name}"
    assert f"adopt={name}" in mnt.start().ctl("status", mnt).stdout and not is_ready(mnt)
    mnt.remount("writeback", f"adopt={name}")
    assert snapshot(uploaded(mnt)) == EDITED
    assert is_ready(mnt.remount("writeback"))
    mnt.source += "/new"
    with pytest.raises(MountError, match="another share or folder"):
        mnt.remount(f"adopt={name}")


def test_pending_files_can_be_exported_from_a_mount_offline(stranded, tmp_path):
    mnt, _ = stranded
    mnt.start().ctl("export", mnt, tmp_path / "saved")
    assert snapshot(tmp_path / "saved") == EDITED


def test_a_cache_goes_only_when_nothing_would_be_lost(stranded, tmp_path):
    mnt, name = stranded
    caches = ("caches", mnt.state_dir, name)
    assert "only copy" in mnt.ctl(*caches, "--remove", check=False).stderr
    assert "mounted" in mnt.start().ctl(*caches, "--remove", check=False).stderr
    assert any(each["name"] == name and each["mounted"] for each in report(mnt, "caches"))
    mnt.unmount()
    mnt.ctl(*caches, "--export", tmp_path / "saved")
    assert snapshot(tmp_path / "saved") == EDITED
    assert mnt.ctl(*caches, "--export", tmp_path / "saved", "--remove", check=False).returncode
    mnt.ctl(*caches, "--export", tmp_path / "again", "--remove")
    assert os.listdir(mnt.state_dir) == os.listdir(mnt.cache_dir) == []


def test_an_export_without_the_cache_keeps_the_edits_and_says_what_is_missing(stranded, tmp_path):
    mnt, name = stranded
    mnt.delete_cache()
    result = mnt.ctl("caches", mnt.state_dir, name, "--export", tmp_path / "saved", check=False)
    assert result.returncode == 1 and "edited: the copy has our edits" in result.stderr
    assert snapshot(tmp_path / "saved") == EDITED


@pytest.mark.concurrent
def test_a_journey(share, relay, mount):
    expected = {name: share.write(name, 400 * KB) for name in ("scene", "notes", "old")}
    mnt = mount("writeback")
    mnt.ctl("pin", mnt)
    assert is_ready(mnt)
    restart_offline(mnt, relay)
    for name in ("scene", "notes", "new"):
        expected[name] = random_bytes(700 * KB, len(name))
        (mnt / name).write_bytes(expected[name])
    (mnt / "old").unlink()
    del expected["old"]
    share.write("notes", random_bytes(300 * KB, 9), age=60)
    assert not is_ready(mnt)
    mnt.kill()
    relay.resume()
    relay.cut_after(500 * KB, "up")
    uploaded(mnt.start())
    assert [each["path"] for each in report(mnt, "conflicts", mnt)] == ["notes"]
    mnt.ctl("resolve", "--ours", mnt)
    assert snapshot(share) == expected
    wait_until(lambda: is_ready(mnt))
    restart_offline(mnt, relay)
    assert snapshot(mnt) == expected
