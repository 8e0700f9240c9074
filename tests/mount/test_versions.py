"""Bytes of two versions of a file are never kept, or read, as one file."""

import errno
import os
import shutil
import subprocess
import time

import pytest
from writing import assert_everywhere, opened

from rig import FAT_STEP, KB, MB, Background, random_bytes, run, wait_until
from rig import client as smb

PAST_THE_BOUND = 1.05


def replace(share, name, content):
    data = share.write("dir/replacement", content, age=60)
    (share / "dir/replacement").replace(share / name)
    return data


def read_until_stale(file):
    data = b""
    try:
        while piece := file.read(256 * KB):
            data += piece
    except OSError as error:
        # A read through the page cache can only report EIO.
        assert error.errno in (errno.ESTALE, errno.EIO)
    return data


@pytest.mark.parametrize("access", ["rw", "ro"])
@pytest.mark.parametrize(
    ("old_size", "new_size"), [(5000, 5000), (5000, 100), (5000, MB), (MB, MB), (MB, 5000)]
)
def test_replaced_between_stat_and_read(share, mount, access, old_size, new_size):
    share.write("dir/file", old_size)
    mnt = mount(access, "actimeo=3600")
    assert (mnt / "dir/file").stat().st_size == old_size
    new = replace(share, "dir/file", new_size)
    with open(mnt / "dir/file", "rb", buffering=0) as file:
        assert read_until_stale(file) in (b"", new)
    assert (mnt / "dir/file").read_bytes() == new
    assert (mnt.remount() / "dir/file").read_bytes() == new


@pytest.mark.concurrent
@pytest.mark.parametrize("access", ["rw", "ro"])
@pytest.mark.parametrize("handles", ["open", "closed"])
def test_replaced_in_mid_read(share, mount, access, handles):
    old = share.write("dir/file", 16 * MB)
    mnt = mount(access, "actimeo=1", "readahead=1M")
    with open(mnt / "dir/file", "rb", buffering=0) as file:
        seen = file.read(MB)
        if handles == "closed":
            wait_until(lambda: not share.handles())
        new = replace(share, "dir/file", len(old))
        seen += read_until_stale(file)
        assert old.startswith(seen)
        time.sleep(PAST_THE_BOUND)
        assert (mnt / "dir/file").read_bytes() == new
        file.seek(0)
        assert old.startswith(read_until_stale(file))
    assert (mnt.remount() / "dir/file").read_bytes() == new


@pytest.mark.concurrent
@pytest.mark.parametrize("size", [5000, MB])
def test_a_fetch_that_a_change_overtakes_is_not_kept(share, relay, mount, size):
    old = share.write("dir/file", size)
    mnt = mount("actimeo=1", "timeout=300")
    with open(mnt / "dir/file", "rb", buffering=0) as file:
        relay.stall("READ", 1)
        reader = Background(read_until_stale, file)
        wait_until(lambda: relay.counts().read_bytes)
        new = replace(share, "dir/file", size)
        relay.resume()
        assert old.startswith(reader.result())
    time.sleep(PAST_THE_BOUND)
    assert (mnt / "dir/file").read_bytes() == new
    assert (mnt.remount() / "dir/file").read_bytes() == new


def test_a_partly_cached_file_is_not_completed_from_its_next_version(share, mount):
    share.write("dir/file", 8 * MB)
    mnt = mount("actimeo=3600")
    with open(mnt / "dir/file", "rb", buffering=0) as file:
        file.read(64 * KB)
    wait_until(lambda: not share.handles())
    new = share.write("dir/file", random_bytes(8 * MB, "new"), age=60)
    with open(mnt / "dir/file", "rb", buffering=0) as file:
        assert os.pread(file.fileno(), KB, 7 * MB) == new[7 * MB :][:KB]
    wait_until(lambda: (mnt / "dir/file").read_bytes() == new)
    assert (mnt.remount() / "dir/file").read_bytes() == new


def test_a_file_cut_short_is_not_padded_with_zeros(share, mount):
    data = share.write("dir/file", 4 * MB)
    mnt = mount("actimeo=3600")
    with open(mnt / "dir/file", "rb", buffering=0) as file:
        os.truncate(share / "dir/file", MB + 5)
        assert read_until_stale(file) == data[: MB + 5]


def test_the_file_id_tells_versions_of_one_size_and_mtime_apart(share, mount):
    share.write("dir/file", 5000)
    new = share.write("dir/twin", 5000)
    shutil.copystat(share / "dir/file", share / "dir/twin")
    mnt = mount()
    assert (mnt / "dir/file").read_bytes() != new
    (share / "dir/twin").replace(share / "dir/file")
    assert (mnt.remount() / "dir/file").read_bytes() == new


def test_a_hard_link_that_is_replaced_leaves_the_other(share, mount):
    data = share.write("dir/one", 5000)
    os.link(share / "dir/one", share / "dir/two")
    mnt = mount("actimeo=0")
    assert (mnt / "dir/one").read_bytes() == (mnt / "dir/two").read_bytes() == data
    new = replace(share, "dir/one", 5000)
    assert [(mnt / "dir" / name).read_bytes() for name in ("one", "two")] == [new, data]


@pytest.mark.parametrize("access", ["rw", "ro"])
def test_a_running_program_is_replaced(share, mount, access):
    (share / "dir").mkdir()
    shutil.copy2("/bin/sh", share / "dir/program")
    mnt = mount(access, "actimeo=1")
    script = 'while read -r line; do echo "old $line"; done'
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([mnt / "dir/program", "-c", script], **pipes) as running:
        print("one", file=running.stdin, flush=True)
        assert running.stdout.readline() == "old one\n"
        replace(share, "dir/program", "#!/bin/sh\necho new\n")
        time.sleep(PAST_THE_BOUND)
        assert run(mnt / "dir/program").stdout == "new\n"
        assert running.communicate("two\n")[0] == "old two\n"
    assert running.returncode == 0


def test_our_edit_within_a_coarse_tick_outlives_a_crash(share, relay, mount, tmp_path):
    relay.round_times(FAT_STEP)
    armed = tmp_path / "armed"
    mnt = mount("nowatch", env={"CIFSCACHE_DISK_FAULTS": f"slow=3000,while={armed}"})
    time.sleep(2.05 - time.time() % 2)
    (mnt / "file").write_bytes(b"first!")
    time.sleep(0.4)  # for the cache's writer
    armed.touch()
    with opened(mnt / "file") as fd:
        os.write(fd, b"second")
    mnt.kill()
    armed.unlink()
    assert_everywhere(mnt.start(), {"file": b"second"})


def test_without_ids_a_fetch_is_not_misled_by_our_renames(share, relay, mount):
    old, new = share.write("a", 4 * MB), share.write("c", 4 * MB)
    mnt = mount("noserverino", "bwlimit=2M")
    warming = Background(lambda: mnt.ctl("warm", mnt / "a", check=False))
    wait_until(lambda: relay.counts().read_bytes)
    (mnt / "a").rename(mnt / "b")
    (mnt / "c").rename(mnt / "a")
    warming.result()
    assert_everywhere(mnt, {"a": new, "b": old})


@pytest.mark.parametrize("flags", [0, os.O_DIRECT], ids=["pages", "direct"])
@pytest.mark.parametrize("way", ["truncate", "open"])
def test_a_read_beside_our_own_truncation_has_no_zeros(share, relay, mount, way, flags):
    data = share.write("file", 4 * MB)
    mnt = mount("actimeo=600", "nowatch")
    with opened(mnt / "file", os.O_RDONLY | flags) as fd:
        assert os.pread(fd, KB, 0) == data[:KB]
        relay.set_link((0, 200))
        relay.clear()
        if way == "truncate":
            cutting = Background(os.truncate, mnt / "file", 0)
        else:
            cutting = Background((mnt / "file").write_bytes, b"")
        wait_until(lambda: relay.counts().messages)
        for offset in range(MB, 4 * MB, 512 * KB):
            assert os.pread(fd, 4 * KB, offset) in (b"", data[offset:][: 4 * KB])
        cutting.result()


@pytest.mark.smb2
def test_a_cut_beside_their_lock_is_not_padded_with_zeros(share, mount, make_client):
    files = {f"file{number}": share.write(f"file{number}", 300 * KB) for number in range(20)}
    mnt, they = mount("nowatch", "noprefetch", "actimeo=600"), make_client()
    for name, data in files.items():
        with opened(mnt / name, os.O_RDONLY) as fd:
            they.ask(smb.lock(they.open(name, smb.READ_DATA | smb.WRITE_DATA), 60_000, 1))
            os.truncate(share / name, 100)
            assert os.pread(fd, 4 * KB, 0) == data[:100]
