"""Windows symlinks are symlinks, other reparse points read as what they hold, and tiers stay."""

import os

import pytest
from writing import both_modes, snapshot, uploaded

from rig import KB, read_tree, run
from rig.relay import DEDUPLICATED, JUNCTION, SYMLINK

listed_or_not = pytest.mark.parametrize("listed", [False, True], ids=["unlisted", "listed"])
tiered = pytest.mark.share_conf("vfs objects = offline")


@pytest.fixture
def data(share, relay):
    """The bytes of real/file, to which dir/link leads. dir/way leads to its folder."""
    share.write("dir/link", b"")
    (share / "dir/way").mkdir()
    relay.make_reparse_point("dir/link", SYMLINK, "../real/file")
    relay.make_reparse_point("dir/way", SYMLINK, "../real")
    return share.write("real/file", 5 * KB)


@pytest.mark.smb2
@listed_or_not
def test_a_symlink_is_a_symlink(mount, data, listed):
    mnt = mount()
    for _ in range(2):
        if listed:
            links = {entry.name: entry.is_symlink() for entry in os.scandir(mnt / "dir")}
            assert links == {"link": True, "way": True}
        assert (mnt / "dir/link").read_bytes() == (mnt / "dir/way/file").read_bytes() == data
        assert os.readlink(mnt / "dir/link") == "../real/file"
        assert os.readlink(mnt / "dir/way") == "../real"
        mnt.remount()


@pytest.mark.smb2
def test_cp_copies_a_symlink_or_its_target(mount, data, tmp_path):
    mnt = mount()
    assert len(os.listdir(mnt / "dir")) == 2
    run("cp", mnt / "dir/link", tmp_path / "one")
    assert (tmp_path / "one").read_bytes() == data
    run("cp", "-r", mnt / "dir", tmp_path / "copy")
    assert os.readlink(tmp_path / "copy/link") == "../real/file"


@pytest.mark.smb2
@both_modes
def test_a_write_goes_through_a_symlink(mount, data, mode):
    mnt = mount(mode)
    (mnt / "dir/link").write_bytes(b"new")
    (mnt / "dir/way/added").write_bytes(b"added")
    assert read_tree(uploaded(mnt)) == {
        "dir/link": b"",
        "real/file": b"new",
        "real/added": b"added",
    }


@pytest.mark.smb2
@both_modes
def test_removing_and_renaming_a_symlink_leave_its_target(mount, data, mode):
    mnt = mount(mode)
    (mnt / "dir/link").rename(mnt / "dir/moved")
    (mnt / "dir/way").unlink()
    assert snapshot(uploaded(mnt) / "dir") == {"moved": b""}
    assert os.readlink(mnt.remount() / "dir/moved") == "../real/file"
    (mnt / "dir/moved").unlink()
    assert snapshot(uploaded(mnt)) == {"dir": None, "real": None, "real/file": data}


@pytest.mark.smb2
@pytest.mark.parametrize("target", ["C:/elsewhere/file", "//host/share/file"], ids=["drive", "unc"])
def test_a_symlink_that_leaves_the_share_is_no_empty_file(share, relay, mount, target):
    share.write("link", b"")
    relay.make_reparse_point("link", SYMLINK, target)
    mnt = mount()
    assert os.listdir(mnt) == ["link"]
    assert (mnt / "link").is_symlink()


@both_modes
@listed_or_not
def test_junctions_and_deduplicated_files_are_what_they_hold(share, relay, mount, mode, listed):
    files = {name: share.write(name, 100 * KB) for name in ("junction/file", "shared")}
    relay.make_reparse_point("junction", JUNCTION, "D:/data")
    relay.make_reparse_point("shared", DEDUPLICATED)
    mnt = mount(mode)
    if listed:
        assert read_tree(mnt) == files
    assert {name: (mnt / name).read_bytes() for name in files} == files
    assert not (mnt / "junction").is_symlink() and not (mnt / "shared").is_symlink()
    relay.clear()
    assert read_tree(mnt.remount()) == files
    assert relay.counts().read_bytes == 0
    for name in files:
        with open(mnt / name, "ab") as file:
            file.write(b"more")
    assert read_tree(uploaded(mnt)) == {name: data + b"more" for name, data in files.items()}


def archive(share):
    return {f"{number:03}": share.write(f"old/{number:03}", 4 * KB) for number in range(80)}


@tiered
@pytest.mark.parametrize("access", ["rw", "ro"])
def test_prefetch_recalls_no_offline_file(share, relay, mount, access):
    files = archive(share)
    mnt = mount(access)
    for name in sorted(os.listdir(mnt / "old"))[:5]:
        assert (mnt / "old" / name).read_bytes() == files[name]
    assert relay.settle().read_bytes == 5 * 4 * KB


@tiered
@pytest.mark.parametrize("command", ["warm", "pin"])
def test_offline_files_are_fetched_when_asked_for(share, relay, mount, command):
    files = archive(share)
    mnt = mount()
    mnt.ctl(command, mnt / "old")
    assert relay.settle().read_bytes == len(files) * 4 * KB
    relay.clear()
    assert read_tree(mnt / "old") == files
    assert relay.counts().read_bytes == 0
