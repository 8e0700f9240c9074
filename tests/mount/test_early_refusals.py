"""With `writeback`, what the server is going to refuse fails in the call."""

import errno
import os

import pytest
from outages import LONG, SLACK, within
from writing import assert_everywhere, both_modes, errors_of, fails_with

from rig import client, run


@both_modes
@pytest.mark.share_conf("force user = nobody")
@pytest.mark.smb2
def test_a_folder_that_we_may_not_write(share, mount, tmp_path, mode):
    share.write("closed/file", b"theirs")
    (share / "open").mkdir()
    (share / "open").chmod(0o777)
    (tmp_path / "work").mkdir()
    (tmp_path / "work/notes").write_bytes(b"mine")
    mnt = mount(mode)
    assert run("mv", tmp_path / "work", mnt / "closed", check=False).returncode
    assert (tmp_path / "work/notes").read_bytes() == b"mine"
    (mnt / "open/ours").write_bytes(b"ours")
    assert errors_of(
        (os.mkdir, mnt / "closed/folder"),
        ((mnt / "closed/new").write_bytes, b"new"),
        ((mnt / "closed/file").write_bytes, b"new"),
        (os.truncate, mnt / "closed/file", 1),
        (os.unlink, mnt / "closed/file"),
        (os.rename, mnt / "closed/file", mnt / "open/taken"),
        (os.rename, mnt / "open/ours", mnt / "closed/given"),
    ) == {errno.EACCES}
    assert_everywhere(
        mnt, {"closed": None, "closed/file": b"theirs", "open": None, "open/ours": b"ours"}
    )


@both_modes
@pytest.mark.library
def test_a_document_that_is_held_with_deny_write(share, mount, make_client, mode):
    share.write("document", b"theirs")
    windows = make_client()
    handle = windows.ask(client.create("document", shares=1))[0].handle
    mnt = mount(mode)
    with fails_with(errno.EBUSY):
        (mnt / "document").write_bytes(b"ours")
    (mnt / "saved").write_bytes(b"ours")
    if mode:  # Samba itself would replace it, and Windows would not
        with fails_with(errno.EBUSY):
            os.rename(mnt / "saved", mnt / "document")
    windows.ask(client.close(handle))
    os.rename(mnt / "saved", mnt / "document")
    assert_everywhere(mnt, {"document": b"ours"})


@both_modes
def test_a_name_that_the_servers_disk_cannot_store(mount, mode):
    mnt = mount(mode)
    with fails_with(errno.ENAMETOOLONG, errno.EINVAL, errno.ENOENT):
        (mnt / ("é" * 200)).write_bytes(b"data")
    assert_everywhere(mnt, {})


def test_a_link_that_has_stalled_holds_up_one_call_for_a_moment(share, relay, mount):
    names = [str(number) for number in range(20)]
    for name in names:
        share.write(name, b"old")
    mnt = mount("writeback", "actimeo=600", LONG)
    assert all((mnt / name).read_bytes() for name in os.listdir(mnt))
    relay.silence()
    with within(1 + SLACK):
        for name in names:
            (mnt / name).write_bytes(b"new")
    relay.resume()
    assert_everywhere(mnt, dict.fromkeys(names, b"new"))
