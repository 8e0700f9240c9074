"""With writeback, a change that the server refuses goes away when the program undoes it."""

import os
import shutil

import pytest
from outages import LONG
from writing import assert_everywhere, cases, opened, restart_offline, snapshot

BAD = "語" * 86  # SMB allows it, but its 258 bytes are too many for the server's disk
START = {"file": b"old", "dir": None, "dir/inner": b"inner"}


def create(top):
    (top / BAD).write_bytes(b"new")


def mkdir(top):
    (top / BAD).mkdir()


def fill_folder(top):
    (top / BAD / "deep").mkdir(parents=True)
    (top / BAD / "deep/file").write_bytes(b"new")


def rename(source, target):
    return lambda top: (top / source).rename(top / target)


def unlink(top):
    (top / BAD).unlink()


def remove_folder(top):
    shutil.rmtree(top / BAD)


def rename_and_edit(top):
    (top / "file").rename(top / BAD)
    (top / BAD).write_bytes(b"edited")


def without(*names):
    return {name: data for name, data in START.items() if name not in names}


# What is refused, what undoes it, and the tree in the end.
STORIES = {
    "create-remove": (create, unlink, START),
    "create-rename": (create, rename(BAD, "good"), START | {"good": b"new"}),
    "mkdir-remove": (mkdir, remove_folder, START),
    "mkdir-rename": (mkdir, rename(BAD, "good"), START | {"good": None}),
    "tree-remove": (fill_folder, remove_folder, START),
    "tree-rename": (
        fill_folder,
        rename(BAD, "good"),
        START | {"good": None, "good/deep": None, "good/deep/file": b"new"},
    ),
    "rename-back": (rename("file", BAD), rename(BAD, "file"), START),
    "rename-on": (rename("file", BAD), rename(BAD, "good"), without("file") | {"good": b"old"}),
    "rename-remove": (rename("file", BAD), unlink, without("file")),
    "rename-edit-back": (rename_and_edit, rename(BAD, "file"), START | {"file": b"edited"}),
    "rename-folder-back": (rename("dir", BAD), rename(BAD, "dir"), START),
}


@pytest.mark.parametrize(
    ("story", "when"),
    cases(
        [
            *((story, "online") for story in STORIES),
            *((story, "offline") for story in ("create-rename", "tree-remove", "rename-back")),
            *((story, "remounted") for story in ("create-remove", "rename-on")),
            ("mkdir-rename", "refused-then-offline"),
        ],
        STORIES,
        ["online", "offline", "remounted", "refused-then-offline"],
    ),
)
def test_undoing_a_refused_change_clears_it(share, relay, mount, story, when):
    do, undo, expected = STORIES[story]
    share.write("file", START["file"])
    share.write("dir/inner", START["dir/inner"])
    mnt = mount("writeback", LONG)
    assert snapshot(mnt) == START
    restart_offline(mnt, relay)  # online, the call itself would fail
    do(mnt)
    if when != "offline":
        mnt.unmount()
        relay.resume()
        mnt.start()
        assert mnt.ctl("sync", mnt, check=False).returncode != 0
        assert mnt.status()["refused"]
    if when == "remounted":
        mnt.remount()
    if when == "refused-then-offline":
        restart_offline(mnt, relay)
    undo(mnt)
    if "offline" in when:
        mnt.unmount()
        relay.resume()
        mnt.start()
    assert_everywhere(mnt, expected)

    files = [name for name, data in expected.items() if data]
    for name in files:
        with opened(mnt / name, os.O_WRONLY | os.O_APPEND) as fd:
            os.write(fd, b", later")
    assert_everywhere(mnt, expected | {name: expected[name] + b", later" for name in files})
    assert mnt.remount().status()["pending_uploads"] == 0
