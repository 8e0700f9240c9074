"""With `passthrough`, the kernel reads wholly cached files without the daemon."""

import contextlib
import mmap
import os
import re
import shutil
import time

import pytest

from rig import MB, MOUNT, Background, random_bytes, run, wait_until

pytestmark = pytest.mark.passthrough

SIZE = 2 * MB + 123
UNAVAILABLE = "passthrough is unavailable: "


def daemon_reads(mnt):
    return mnt.status()["counters"]["reads"]


def whole(file):
    return os.pread(file.fileno(), 2 * SIZE, 0)


def is_passed_through(mnt, file):
    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    before = daemon_reads(mnt)
    return bool(whole(file)) and daemon_reads(mnt) == before


@contextlib.contextmanager
def passed_through(mnt, name="dir/file"):
    with open(mnt / name, "rb", buffering=0) as file:
        assert is_passed_through(mnt, file)
        yield file


@pytest.fixture
def data(share):
    return share.write("dir/file", SIZE)


@pytest.fixture
def hot(mount, data):
    """hot(*options) is a fresh mount whose cache holds dir/file."""

    def make(*options):
        mnt = mount("passthrough", *options)
        if UNAVAILABLE in mnt.log() and os.environ.get("CIFSCACHE_PASSTHROUGH") != "required":
            pytest.skip(mnt.log().strip())
        assert (mnt / "dir/file").read_bytes() == data
        assert UNAVAILABLE not in mnt.log()
        return mnt.remount()

    return make


@pytest.mark.parametrize("option", ["ro", "rw", "cache=strict"])
def test_the_kernel_reads_by_itself(hot, data, relay, option):
    mnt = hot(option)
    relay.clear()
    with passed_through(mnt) as first, passed_through(mnt) as second:
        assert whole(first) == whole(second) == data
        with mmap.mmap(second.fileno(), 0, prot=mmap.PROT_READ) as mapping:
            assert mapping[:] == data
    assert (mnt / "dir/file").read_bytes() == data
    assert (daemon_reads(mnt), relay.counts().read_bytes) == (0, 0)


def test_an_ordinary_user_is_told_why_not(mount, data, ordinary_user):
    # A second libfuse lies in the checkout, which may be closed to this user.
    libfuse = re.search(r"libfuse3\S* => (\S+)", run("ldd", MOUNT).stdout)[1]
    shutil.copy(libfuse, ordinary_user.home)
    env = {"LD_LIBRARY_PATH": str(ordinary_user.home)}
    mnt = mount("passthrough", user=ordinary_user, env=env)
    for _ in range(2):
        assert int(ordinary_user.run("sh", "-c", f"cat {mnt}/dir/file | wc -c").stdout) == len(data)
    assert mnt.log().count(UNAVAILABLE + "it needs") == 1


def test_a_file_that_is_open_the_cached_way_stays_so(hot, share):
    mnt = hot()
    other = share.write("other", SIZE)
    with open(mnt / "other", "rb", buffering=0) as first:
        assert whole(first) == other
        mnt.ctl("verify", mnt / "other")
        with open(mnt / "other", "rb", buffering=0) as second:
            assert not is_passed_through(mnt, second)
            assert whole(second) == other

    def passes():
        with open(mnt / "other", "rb", buffering=0) as file:
            return is_passed_through(mnt, file)

    wait_until(passes)


def test_damage_is_found_before_the_kernel_reads(hot, data):
    mnt = hot()
    mnt.unmount()
    [stored] = [path for path in mnt.cache_dir.rglob("*") if path.stat().st_size == SIZE]
    with open(stored, "r+b") as file:
        file.seek(MB)
        file.write(b"damage")
    assert (mnt.start() / "dir/file").read_bytes() == data


def test_revalidation_and_renaming_keep_the_inode(hot, data, relay):
    mnt = hot("actimeo=1")
    with passed_through(mnt) as file:
        time.sleep(1.1)
        relay.reset()
        (mnt / "dir/file").rename(mnt / "moved")
        with passed_through(mnt, "moved") as again:
            assert os.path.sameopenfile(file.fileno(), again.fileno())
        (mnt / "moved").unlink()
        assert whole(file) == data


@pytest.mark.parametrize("how", ["smb", "disk", "unnoticed"])
def test_a_change_on_the_server_leaves_readers_the_old_bytes(hot, share, data, how):
    mnt = hot("actimeo=1")
    new = random_bytes(SIZE, seed=7)
    with passed_through(mnt) as file:
        before = (share / "dir/file").stat()
        if how == "smb":
            share.put("dir/file", new)
        else:
            (share / "dir/file").write_bytes(new)
        if how == "unnoticed":
            os.utime(share / "dir/file", ns=(before.st_atime_ns, before.st_mtime_ns))
            mnt.ctl("refresh", mnt / "dir/file")
        time.sleep(1.1)
        assert (mnt / "dir/file").read_bytes() == new
        assert whole(file) == data
        assert os.fstat(file.fileno()).st_size == SIZE
    assert (mnt.remount() / "dir/file").read_bytes() == new


@pytest.mark.parametrize("mode", ["rw", "writeback"])
@pytest.mark.parametrize("how", ["edit", "truncate", "overwrite"])
def test_a_local_writer_leaves_readers_the_old_bytes(hot, share, data, mode, how):
    mnt = hot(mode)
    with passed_through(mnt) as file:
        path = (mnt / "dir/file").rename(mnt / "dir/moved")
        if how == "edit":
            new = b"edit" + data[4:]
            with open(path, "r+b") as writer:
                writer.write(b"edit")
        elif how == "truncate":
            new = data[:MB]
            os.truncate(path, MB)
        else:
            new = b"short"
            path.write_bytes(new)
        mnt.ctl("sync", mnt.path)
        assert path.read_bytes() == (share / "dir/moved").read_bytes() == new
        assert os.listdir(mnt / "dir") == ["moved"]
        assert whole(file) == data
        with open(mnt / "copy", "wb") as copy:
            assert os.copy_file_range(file.fileno(), copy.fileno(), 100, 0, 0) == 100
        assert (mnt / "copy").read_bytes() == data[:100]
    assert (mnt.remount() / "dir/moved").read_bytes() == new


def test_eviction_spares_an_open_file(hot, share, data):
    mnt = hot("cache_size=32M")
    with passed_through(mnt) as file:
        for number in range(8):
            filler = share.write(f"filler{number}", 8 * MB)
            wait_until((mnt / f"filler{number}").exists)
            assert (mnt / f"filler{number}").read_bytes() == filler
        assert whole(file) == data
        assert mnt.cache_usage() <= 32 * MB


def test_a_program_runs(hot, share):
    shutil.copy2("/bin/bash", share / "bash")
    mnt = hot("file_mode=0755")
    (mnt / "bash").read_bytes()
    assert run(mnt.remount() / "bash", "-c", "echo ran").stdout == "ran\n"
    assert daemon_reads(mnt) == 0


@pytest.mark.concurrent
def test_readers_and_a_writer_never_fail_each_other(hot, share, data):
    mnt = hot()
    deadline = time.monotonic() + 3

    def read():
        while time.monotonic() < deadline:
            assert (mnt / "dir/file").read_bytes()[1:] == data[1:]

    readers = [Background(read) for _ in range(3)]
    while time.monotonic() < deadline:
        time.sleep(0.3)
        with open(mnt / "dir/file", "r+b") as writer:
            writer.write(b"!")
    for reader in readers:
        reader.result()
    assert (share / "dir/file").read_bytes() == b"!" + data[1:]
