"""Files and folders behave as on a local disk, in both modes, and end up on the server."""

import errno
import fcntl
import mmap
import os
import stat
import sys
import time

import pytest
from writing import assert_everywhere, both_modes, fails_with, opened, snapshot, uploaded

from rig import KB, MB, Background, random_bytes, run, wait_until

pytestmark = both_modes

LONG_AGO = 1_500_000_000_123_456_000


@pytest.mark.smoke
def test_new_files_of_every_size(mount, mode):
    mnt = mount(mode)
    sizes = [0, 1, 4 * KB, 64 * KB - 1, 128 * KB, 128 * KB + 1, MB, 5 * MB + 3]
    files = {f"file{size}": random_bytes(size, size) for size in sizes}
    for name, data in files.items():
        (mnt / name).write_bytes(data)
        assert (mnt / name).stat().st_size == len(data)
    mnt.drop_kernel_caches(*files)
    assert_everywhere(mnt, files)


def test_offsets_holes_appends_and_truncation(share, mount, mode):
    data = bytearray(share.write("file", 300 * KB))
    share.write("emptied", 200 * KB)
    share.write("by name", b"0123456789")
    mnt = mount(mode)
    with opened(mnt / "file") as fd:
        os.pwrite(fd, b"middle", 70_000)
        os.ftruncate(fd, 100_000)
        os.pwrite(fd, b"beyond", 400_000)
    data[70_000:70_006] = b"middle"
    data[100_000:] = bytes(300_000) + b"beyond"
    with opened(mnt / "file", os.O_WRONLY | os.O_APPEND) as fd:
        os.write(fd, b"one")
        os.write(fd, b"two")
    (mnt / "emptied").write_bytes(b"short")
    os.truncate(mnt / "by name", 4)
    os.truncate(mnt / "by name", 6)
    mnt.drop_kernel_caches("file", "emptied", "by name")
    assert_everywhere(mnt, {"file": data + b"onetwo", "emptied": b"short", "by name": b"0123\0\0"})


def test_a_write_beyond_4_gib(share, mount, mode):
    mnt = mount(mode)
    with opened(mnt / "sparse") as fd:
        os.pwrite(fd, b"far", 5 << 30)
    with opened(uploaded(mnt) / "sparse") as fd:
        assert os.pread(fd, 10, (5 << 30) - 2) == b"\0\0far"


def test_shared_mapping_written_after_close(share, mount, mode):
    data = bytearray(share.write("file", 200 * KB))
    mnt = mount(mode)
    with opened(mnt / "file") as fd:
        mapping = mmap.mmap(fd, 0)
    mapping[5:10] = data[5:10] = b"first"
    mapping.flush()
    assert (uploaded(mnt) / "file").read_bytes() == data
    mapping[-4:] = data[-4:] = b"last"
    mapping.close()
    wait_until(lambda: (uploaded(mnt) / "file").read_bytes() == data)


def test_folders(share, mount, mode):
    share.write("old/file", b"x")
    mnt = mount(mode)
    (mnt / "a/b/c").mkdir(parents=True)
    (mnt / "a/b/file").write_bytes(b"data")
    for existing in ("a", "A", "old", "old/file"):
        with fails_with(errno.EEXIST):
            (mnt / existing).mkdir()
    for full in ("a/b", "old"):
        with fails_with(errno.ENOTEMPTY):
            (mnt / full).rmdir()
    (mnt / "a/b/c").rmdir()
    (mnt / "old/file").unlink()
    (mnt / "old").rmdir()
    (mnt / "old").write_bytes(b"now a file")
    assert_everywhere(mnt, {"a": None, "a/b": None, "a/b/file": b"data", "old": b"now a file"})


def test_a_name_is_reused_at_once(share, mount, mode):
    share.write("file", b"original")
    mnt = mount(mode)
    for number in range(10):
        (mnt / "file").unlink()
        with opened(mnt / "file", os.O_WRONLY | os.O_CREAT | os.O_EXCL) as fd:
            os.write(fd, b"%d" % number)
    assert_everywhere(mnt, {"file": b"9"})


@pytest.mark.parametrize("existing", [False, True], ids=["new", "existing"])
def test_an_unlinked_file_stays_usable(share, mount, mode, existing):
    data = share.write("file", 300 * KB) if existing else b""
    mnt = mount(mode)
    with opened(mnt / "file") as fd:
        os.pwrite(fd, b"before", len(data))
        (mnt / "file").unlink()
        assert os.listdir(mnt) == []
        (mnt / "file").write_bytes(b"successor")
        uploaded(mnt)
        os.pwrite(fd, b"after", len(data) + 6)
        os.fsync(fd)
        os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
        assert os.pread(fd, MB, 0) == data + b"beforeafter"
        assert os.fstat(fd).st_nlink == 0
    assert_everywhere(mnt, {"file": b"successor"})


def test_a_folder_goes_while_its_unlinked_file_is_open(share, mount, mode):
    share.write("dir/file", b"data")
    mnt = mount(mode)
    with opened(mnt / "dir/file") as fd:
        (mnt / "dir/file").unlink()
        (mnt / "dir").rmdir()
        uploaded(mnt)
        assert os.pread(fd, 10, 0) == b"data"
    assert_everywhere(mnt, {})


def test_times_survive_close_and_upload(share, mount, mode, tmp_path):
    (tmp_path / "source").write_bytes(random_bytes(300 * KB))
    os.utime(tmp_path / "source", ns=(0, LONG_AGO))
    share.write("touched", b"x")
    mnt = mount(mode)
    (mnt / "dir").mkdir()
    run("cp", "-p", tmp_path / "source", mnt / "dir/copy")
    os.utime(mnt / "touched", ns=(0, LONG_AGO))
    os.utime(mnt / "dir", ns=(0, LONG_AGO))
    names = ("dir", "dir/copy", "touched")
    assert [(mnt / name).stat().st_mtime_ns for name in names] == [LONG_AGO] * 3
    mnt.remount()
    for top in (share, mnt):
        assert [(top / name).stat().st_mtime_ns for name in names] == [LONG_AGO] * 3


def test_a_write_moves_the_mtime(share, mount, mode):
    share.write("file", b"old")
    mnt = mount(mode)
    with opened(mnt / "file") as fd:
        os.write(fd, b"new")
    for top in (mnt, uploaded(mnt)):
        assert (top / "file").stat().st_mtime > time.time() - 600


def test_chmod_keeps_only_the_write_bit(mount, mode):
    mnt = mount(mode, "file_mode=0644")
    (mnt / "file").write_bytes(b"data")
    os.chown(mnt / "file", 1234, 1234)
    os.chmod(mnt / "file", 0o500)
    for _ in range(2):
        status = (mnt / "file").stat()
        assert (stat.S_IMODE(status.st_mode), status.st_uid) == (0o444, 0)
        mnt.remount()
    os.chmod(mnt / "file", 0o700)
    assert stat.S_IMODE((mnt / "file").stat().st_mode) == 0o644
    (mnt / "file").write_bytes(b"again")
    assert_everywhere(mnt, {"file": b"again"})


def test_a_read_only_file_is_written_through_its_open_descriptor(mount, mode):
    mnt = mount(mode)
    fd = os.open(mnt / "object", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o444)
    os.write(fd, b"one")
    os.fchmod(fd, 0o444)
    os.fsync(fd)
    uploaded(mnt)
    os.write(fd, b"two")
    os.close(fd)
    assert_everywhere(mnt, {"object": b"onetwo"})
    assert not (mnt / "object").stat().st_mode & 0o222
    (mnt / "object").unlink()
    assert_everywhere(mnt, {})


def test_awkward_names_come_back(share, mount, mode):
    plain = ["ex%2Fample.txt", "50% off #1; a@b.txt", "Gr\u00fc\u00dfe \U0001f600"]
    mapped = ["why?.txt", "12:30.log", 'a*"<>|', "dot.", "space "]
    mnt = mount(mode)
    for name in plain + mapped:
        (mnt / name).write_text(name)
    mnt.unmount()
    mnt.delete_cache()
    assert snapshot(mnt.start()) == {name: name.encode() for name in plain + mapped}
    assert {*plain, "why\uf025.txt", "12\uf02230.log"} <= set(os.listdir(share))


def test_impossible_names_fail_at_once(mount, mode):
    mnt = mount(mode, "nomapposix")
    for name in (b"why?", b"back\\slash", b"\xff\xfe", b"x" * 256):
        with fails_with(errno.EINVAL, errno.EILSEQ, errno.ENAMETOOLONG, errno.ENOENT):
            os.close(os.open(os.fsencode(mnt) + b"/" + name, os.O_WRONLY | os.O_CREAT))
    assert_everywhere(mnt, {})


def test_symlinks(share, mount, mode):
    mnt = mount(mode, "mfsymlinks")
    (mnt / "target").write_bytes(b"data")
    (mnt / "link").symlink_to("target")
    (mnt / "link").rename(mnt / "moved")
    assert (mnt / "moved").read_bytes() == b"data"
    stored = (uploaded(mnt) / "moved").read_bytes()
    assert len(stored) == 1067 and stored.startswith(b"XSym\n0006\n")
    mnt.unmount()
    mnt.delete_cache()
    assert os.readlink(mnt.start() / "moved") == "target"
    with fails_with(errno.EOPNOTSUPP, errno.EPERM):
        (mnt.remount(mode, "rw") / "other").symlink_to("target")


def test_locks_hold_between_processes(mount, mode):
    mnt = mount(mode)
    contender = "import fcntl, sys; fcntl.lockf(open(sys.argv[1], 'r+'), fcntl.LOCK_EX | 4)"
    attempts = [(sys.executable, "-c", contender, mnt / "f"), ("flock", "-n", mnt / "f", "true")]
    with opened(mnt / "f") as fd:
        fcntl.lockf(fd, fcntl.LOCK_EX)
        fcntl.flock(fd, fcntl.LOCK_EX)
        assert [run(*attempt, check=False).returncode for attempt in attempts] == [1, 1]
    for attempt in attempts:
        wait_until(lambda attempt=attempt: run(*attempt, check=False).returncode == 0)


@pytest.mark.concurrent
def test_many_writers_at_once(mount, mode):
    mnt = mount(mode)
    piece = 100_000

    def write(number):
        data = random_bytes(piece, number)
        (mnt / f"dir{number}").mkdir()
        for _ in range(3):
            (mnt / f"dir{number}/new").write_bytes(data)
            (mnt / f"dir{number}/new").rename(mnt / f"dir{number}/file")
            with opened(mnt / "shared") as fd:
                os.pwrite(fd, data, number * piece)
        return data

    (mnt / "shared").touch()
    pieces = [writer.result() for writer in [Background(write, number) for number in range(8)]]
    expected = {"shared": b"".join(pieces)}
    for number, data in enumerate(pieces):
        expected |= {f"dir{number}": None, f"dir{number}/file": data}
    mnt.drop_kernel_caches("shared")
    assert_everywhere(mnt, expected)
