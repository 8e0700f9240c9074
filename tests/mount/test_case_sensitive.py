"""On a share that tells cases apart, a name never leads to the file of another spelling."""

import errno
import os

import pytest
from writing import assert_everywhere, both_modes, fails_with, snapshot, uploaded

sensitive = pytest.mark.share_conf("case sensitive = yes")
listed_or_not = pytest.mark.parametrize("listed", [False, True], ids=["unlisted", "listed"])


@sensitive
@both_modes
@listed_or_not
def test_another_spelling_is_another_file(share, mount, mode, listed):
    share.write("makefile", b"theirs")
    mnt = mount(mode)
    if listed:
        assert snapshot(mnt) == {"makefile": b"theirs"}
    (mnt / "Makefile").write_bytes(b"ours")
    assert_everywhere(mnt, {"makefile": b"theirs", "Makefile": b"ours"})
    assert not (mnt / "MAKEFILE").exists()
    assert mnt.status()["profile"]["case_sensitive"] is True


@sensitive
@both_modes
@listed_or_not
def test_another_spelling_is_neither_read_nor_removed(share, mount, mode, listed):
    share.write("makefile", b"theirs")
    mnt = mount(mode)
    if listed:
        assert os.listdir(mnt) == ["makefile"]
    for call in (os.unlink, os.stat):
        with fails_with(errno.ENOENT):
            call(mnt / "MAKEFILE")
    assert_everywhere(mnt, {"makefile": b"theirs"})


@sensitive
@both_modes
def test_a_rename_replaces_no_other_spelling(share, mount, mode):
    share.write("makefile", b"theirs")
    share.write("draft", b"ours")
    mnt = mount(mode)
    assert len(os.listdir(mnt)) == 2
    (mnt / "draft").rename(mnt / "Makefile")
    assert_everywhere(mnt, {"makefile": b"theirs", "Makefile": b"ours"})


@sensitive
@both_modes
def test_two_new_names_may_differ_only_in_case(mount, mode):
    mnt = mount(mode)
    for name in ("dir", "DIR"):
        (mnt / name).mkdir()
    files = {name: name.encode() for name in ("dir/a", "dir/A", "DIR/a")}
    for name, data in files.items():
        (mnt / name).write_bytes(data)
    assert_everywhere(mnt, files | {"dir": None, "DIR": None})


@both_modes
@pytest.mark.parametrize("option", [pytest.param("nocase", marks=sensitive), ""])
def test_spellings_are_one_file_with_nocase_or_on_a_default_share(share, mount, mode, option):
    share.write("makefile", b"theirs")
    mnt = mount(mode, option)
    assert os.listdir(mnt) == ["makefile"]
    (mnt / "Makefile").write_bytes(b"ours")
    assert_everywhere(mnt, {"makefile": b"ours"})
    (mnt / "MAKEFILE").unlink()
    assert snapshot(uploaded(mnt)) == {}
    assert mnt.status()["profile"]["case_sensitive"] is False


@sensitive
def test_a_pin_does_not_replace_that_of_another_spelling(share, mount):
    for name in ("docs/file", "Docs/file", "DOCS/file"):
        share.write(name, name.encode())
    mnt = mount()
    assert len(os.listdir(mnt)) == 3
    mnt.ctl("pin", mnt / "docs")
    mnt.ctl("pin", mnt / "Docs", mnt / "DOCS")
    assert sorted(mnt.status()["pins"]) == ["DOCS", "Docs", "docs"]
    mnt.ctl("unpin", mnt / "Docs")
    assert sorted(mnt.remount().status()["pins"]) == ["DOCS", "docs"]


@sensitive
def test_what_an_earlier_mount_learned_of_case_is_checked(share, mount):
    share.write("dir/File", b"")
    mnt = mount("writeback", "nocase")
    assert os.listdir(mnt / "dir") == ["File"]
    mnt.unmount()
    mnt.options = [each for each in mnt.options if each != "nocase"]
    mnt.start()
    (mnt / "dir/makefile").write_bytes(b"a")
    (mnt / "dir/Makefile").write_bytes(b"b")
    assert snapshot(uploaded(mnt) / "dir") == {"File": b"", "makefile": b"a", "Makefile": b"b"}


@pytest.mark.parametrize("option", ["", "noserverino"])
def test_two_spellings_in_one_folder_split_no_file_in_another(share, mount, option):
    for name in ("linux/xt_MARK.h", "linux/xt_mark.h", "docs/README"):
        share.write(name, name.encode())
    mnt = mount(option)
    assert len(os.listdir(mnt / "linux")) == 2
    inode = (mnt / "docs/readme").stat().st_ino
    assert os.listdir(mnt / "docs") == ["README"]
    assert (mnt / "docs/README").stat().st_ino == (mnt / "docs/readme").stat().st_ino == inode
