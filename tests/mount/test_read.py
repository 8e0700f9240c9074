"""Reads return the server's bytes, and each byte crosses the link once."""

import errno
import mmap
import os
import random
import shutil
import signal
import stat

import pytest

from rig import KB, MB, random_bytes, read_tree, run, wait_until
from rig.scenarios import at_once

EDGES = [4 * KB, 64 * KB, 128 * KB, MB]
SIZES = [0, 1, *(edge + step for edge in EDGES for step in (-1, 0, 1)), 5 * MB + 12345]


@pytest.mark.smoke
@pytest.mark.parametrize("access", ["rw", "ro"])
def test_files_are_fetched_once_and_outlast_a_remount(share, relay, mount, access):
    files = {f"size{size}": share.write(f"size{size}", size) for size in SIZES}
    mnt = mount(access)
    assert read_tree(mnt) == files
    assert relay.settle().read_bytes == sum(SIZES)

    mnt.remount()
    relay.clear()
    assert read_tree(mnt) == files
    assert relay.counts()["READ"] == 0


@pytest.mark.parametrize("access", ["rw", "ro"])
def test_a_hit_sends_nothing(share, relay, mount, access):
    share.make_tree(folders=3, files=4)
    share.write("large", 3 * MB)
    mnt = mount(access, "actimeo=3600")
    files = read_tree(mnt)
    relay.settle()
    wait_until(lambda: not share.handles())
    relay.clear()
    assert read_tree(mnt) == files
    mnt.drop_kernel_caches(*files)
    assert read_tree(mnt) == files == read_tree(share)
    assert relay.counts().requests == 0


def test_a_partly_read_file_is_partly_cached(share, relay, mount):
    data = share.write("file", 16 * MB)
    mnt = mount()

    def read_middle():
        with open(mnt / "file", "rb", buffering=0) as file:
            return os.pread(file.fileno(), 10_000, 9 * MB + 77)

    assert read_middle() == data[9 * MB + 77 :][:10_000]
    assert relay.settle().read_bytes <= MB
    mnt.remount()
    before = relay.counts()
    assert read_middle() == data[9 * MB + 77 :][:10_000]
    assert (relay.counts() - before)["READ"] == 0
    assert (mnt / "file").read_bytes() == data
    assert relay.settle().read_bytes == len(data)


@pytest.mark.concurrent
@pytest.mark.parametrize("options", ["rw", "ro", "cache=none", "cache=strict"])
def test_random_ranges(share, mount, options):
    data = share.write("file", 6 * MB + 321)
    mnt = mount(options)

    def read_ranges(seed):
        generator = random.Random(seed)
        with open(mnt / "file", "rb", buffering=0) as file:
            for _ in range(60):
                offset = generator.randrange(len(data) + KB)
                size = generator.choice([1, 4 * KB, 70_000, MB + 1])
                assert os.pread(file.fileno(), size, offset) == data[offset : offset + size]
                if generator.random() < 0.2:
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    at_once(read_ranges, range(4))


def test_mmap_and_direct_reads(share, mount):
    data = share.write("file", 2 * MB + 5)
    mnt = mount()
    direct = run("dd", f"if={mnt / 'file'}", "iflag=direct", "bs=12K", text=False)
    assert direct.stdout == data
    with open(mnt / "file", "rb") as file:
        for sharing in (mmap.MAP_PRIVATE, mmap.MAP_SHARED):
            with mmap.mmap(file.fileno(), 0, sharing, mmap.PROT_READ) as pages:
                assert pages[-5:] == data[-5:]
                assert pages[:] == data


@pytest.mark.parametrize("access", ["rw", "ro"])
def test_programs_run_from_the_mount(share, mount, access):
    shutil.copy2("/bin/echo", share / "echo")
    share.write("script", '#!/bin/sh\nexec "${0%/*}/echo" "$@"\n')
    assert run(mount(access) / "script", "hello").stdout == "hello\n"


def test_a_file_above_4_gib(share, relay, mount):
    size = 5 * 1024 * MB + 3
    offsets = (0, 2**31 - 500, 2**32 - 500, 2**32 + 2**29, size - 1000)
    marks = {offset: random_bytes(1000, offset) for offset in offsets}
    with open(share / "huge", "wb") as file:
        for offset, mark in marks.items():
            os.pwrite(file.fileno(), mark, offset)
    os.utime(share / "huge", (1e9, 1e9))
    mnt = mount(start=False)
    for _ in ("cold", "cached"):
        mnt.remount()
        relay.clear()
        assert (mnt / "huge").stat().st_size == size
        with open(mnt / "huge", "rb", buffering=0) as file:
            assert {offset: os.pread(file.fileno(), 1000, offset) for offset in marks} == marks
            assert os.pread(file.fileno(), 1000, size) == b""
    assert relay.counts()["READ"] == 0


@pytest.mark.concurrent
def test_64_readers_of_one_file_cause_one_fetch(share, relay, mount):
    data = share.write("file", 4 * MB)
    relay.set_link((1000, 5))
    mnt = mount()

    def read_directly(_):
        # Without O_DIRECT, the kernel would merge the readers before the daemon saw them.
        fd = os.open(mnt / "file", os.O_RDONLY | os.O_DIRECT)
        with open(fd, "rb", buffering=0) as file, mmap.mmap(-1, MB) as piece:
            return all(
                file.readinto(piece) == MB and piece[:] == data[offset : offset + MB]
                for offset in range(0, len(data), MB)
            )

    assert all(at_once(read_directly, range(64)))
    assert relay.settle().read_bytes == len(data)


@pytest.mark.concurrent
def test_64_readers_of_different_files(share, relay, mount):
    files = {f"dir{n % 8}/file{n}": 1 + n * 7919 for n in range(64)}
    files = {name: share.write(name, size) for name, size in files.items()}
    relay.set_link((1000, 5))
    mnt = mount()
    assert at_once(lambda name: (mnt / name).read_bytes(), files) == list(files.values())
    assert relay.settle().read_bytes == sum(map(len, files.values()))


@pytest.mark.parametrize("size", [MB, pytest.param(12 * MB, marks=pytest.mark.full)])
def test_nothing_times_out_on_a_thin_link(share, relay, mount, size):
    files = {"large": share.write("large", size), "dir/small": share.write("dir/small", 900)}
    relay.set_link("thin")
    mnt = mount()
    assert at_once(lambda name: (mnt / name).read_bytes(), files) == list(files.values())
    assert relay.counts().read_bytes == size + 900
    assert "warning" not in mnt.log()


def test_a_broken_fetch_leaves_no_short_or_zeroed_file(share, relay, mount):
    files = {"small": share.write("small", 100 * KB), "large": share.write("large", 3 * MB)}
    mnt = mount("noprefetch")
    for name, data in files.items():
        relay.cut_after(len(data) // 2)
        assert (mnt / name).read_bytes() == data
    assert relay.counts().cuts == 2
    assert read_tree(mnt.remount()) == files


def test_cache_none_keeps_no_data(share, relay, mount):
    files = {"small": share.write("small", 50 * KB), "large": share.write("large", 8 * MB)}
    mnt = mount("cache=none")
    assert read_tree(mnt) == files
    mnt.remount()
    kept = b"".join(read_tree(mnt.cache_dir).values())
    assert not any(data[:64] in kept for data in files.values())
    relay.clear()
    assert read_tree(mnt) == files
    assert relay.counts().read_bytes >= 8 * MB + 50 * KB


def test_attributes_are_the_servers(share, mount):
    share.write("dir/file", 12_345)
    os.utime(share / "dir/file", ns=(0, 1_234_567_890_123_456_700))
    mnt = mount()
    file = (mnt / "dir/file").stat()
    assert (file.st_size, file.st_mtime_ns) == (12_345, 1_234_567_890_123_456_700)
    assert file.st_blocks * 512 >= file.st_size, "or tar and cp would take it for sparse"
    assert stat.S_ISREG(file.st_mode) and (mnt / "dir").is_dir()
    ours, theirs = shutil.disk_usage(mnt), shutil.disk_usage(share)
    assert ours.total == pytest.approx(theirs.total, rel=0.01)
    assert 0 < ours.free <= ours.total


@pytest.mark.parametrize(
    ("name", "error"),
    [
        ("missing", errno.ENOENT),
        ("missing/file", errno.ENOENT),
        ("dir/file/below", errno.ENOTDIR),
        ("dir", errno.EISDIR),
        ("x" * 300, errno.ENAMETOOLONG),
    ],
    ids=lambda value: str(value)[:20],
)
def test_errors_are_those_of_a_local_disk(share, mount, name, error):
    share.write("dir/file", 1)
    with pytest.raises(OSError) as failure:
        (mount() / name).read_bytes()
    assert failure.value.errno == error


def test_a_folder_of_the_share_is_the_root_of_its_mount(share, mount):
    files = share.make_tree("some where/deep", folders=2, files=2)
    assert read_tree(mount(source=f"{share.unc}/some where/deep")) == files


@pytest.mark.smoke
def test_sigterm_unmounts_and_keeps_what_was_read(share, relay, mount):
    data = share.write("file", 2 * MB)
    mnt = mount()
    assert (mnt / "file").read_bytes() == data
    mnt.process.send_signal(signal.SIGTERM)
    assert mnt.wait_exit() == 0
    assert not mnt.is_mounted()
    assert (mnt.start() / "file").read_bytes() == data
    assert relay.counts().read_bytes == len(data)
