"""The cache is disposable, private and bounded: whatever befalls it, reads give the right bytes."""

import contextlib
import errno
import os
import shutil
import stat
import threading

import pytest

from rig import BUILD, KB, MB, Background, MountError, random_bytes, read_tree, run, wait_until
from rig.scenarios import at_once
from rig.system import pss_bytes

BLOCK = 64 * KB


@pytest.fixture
def files(share):
    """Small files and large ones, as read_tree() gives them."""
    share.make_tree(folders=3, files=8)
    share.write("large", 3 * MB + 17)
    share.write("medium", 300 * KB)
    return read_tree(share.path)


@pytest.fixture
def small_disk(tmp_path):
    """A filesystem of 16 MiB."""
    disk = tmp_path / "disk"
    disk.mkdir()
    run("mount", "-t", "tmpfs", "-o", "size=16M,mode=700", "small", disk)
    yield disk
    run("umount", "--lazy", disk)


def cache_folder(mnt):
    [index] = mnt.cache_dir.rglob("index")
    return index.parent


def data_files(folder):
    return sorted((folder / "data").iterdir())


def cache_status(mnt):
    return mnt.status()["cache"]


def fetched_for(relay, mnt, files):
    """Reads everything, past the kernel's caches, and returns the bytes that the server sent."""
    mnt.drop_kernel_caches()
    relay.clear()
    assert read_tree(mnt) == files
    return relay.counts().read_bytes


def wait_until_cached(relay, mnt, files):
    size = sum(map(len, files.values()))

    def is_cached():
        return fetched_for(relay, mnt, files) == 0 and cache_status(mnt)["live"] >= size

    wait_until(is_cached, interval=0.1, what="all is cached")


def overwrite(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


def flip_byte(path, offset):
    overwrite(path, offset, bytes([path.read_bytes()[offset] ^ 1]))


def scramble(path):
    overwrite(path, 0, random_bytes(path.stat().st_size))


def make_holes(path):
    size = path.stat().st_size
    os.truncate(path, 0)
    os.truncate(path, size)


def flip_a_byte_of_each_page(path):
    for offset in range(4080, path.stat().st_size, 4096):
        flip_byte(path, offset)


def delete(path):
    shutil.rmtree(path) if path.is_dir() else path.unlink()


def cut_short(path):
    os.truncate(path, min(path.stat().st_size, 5000))


DAMAGE = {
    "data deleted": ("data/*", delete),
    "data zeroed": ("data/*", make_holes),
    "data scrambled": ("data/*", scramble),
    "data cut short": ("data/*", cut_short),
    "data folder deleted": ("data", delete),
    "index deleted": ("index*", delete),
    "index scrambled": ("index*", scramble),
    "index cut short": ("index*", cut_short),
    "index with flipped bits": ("index*", flip_a_byte_of_each_page),
    "all deleted": ("*", delete),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_cache_is_filled_again(relay, mount, files, kind):
    pattern, damage = DAMAGE[kind]

    def strike():
        paths = list(folder.glob(pattern))
        assert paths
        for path in paths:
            with contextlib.suppress(FileNotFoundError):
                damage(path)

    mnt = mount()
    folder = cache_folder(mnt)
    assert read_tree(mnt) == files
    mnt.unmount()
    strike()
    assert fetched_for(relay, mnt.start(), files) >= 3 * MB

    mnt.remount()
    strike()
    wait_until_cached(relay, mnt, files)
    assert read_tree(mnt.remount()) == files


def test_a_cache_deleted_while_mounted_comes_back_whole(relay, mount, files):
    mnt = mount()
    wait_until_cached(relay, mnt, files)
    mnt.delete_cache()
    wait_until(lambda: list(mnt.cache_dir.rglob("index")), what="the cache is made again")
    wait_until_cached(relay, mnt, files)
    assert fetched_for(relay, mnt.remount(), files) == 0


@pytest.mark.concurrent
def test_readers_outlast_a_cleaner(share, mount):
    contents = {f"file{n}": share.write(f"file{n}", 2 * MB + n) for n in range(4)}
    mnt = mount()

    def read_often(name):
        for _ in range(8):
            assert (mnt / name).read_bytes() == contents[name]
            mnt.drop_kernel_caches(name)
            mnt.delete_cache()

    at_once(read_often, contents)


@pytest.mark.parametrize("size", [20 * KB, 4 * MB])
def test_a_flipped_byte_is_noticed_by_a_read_of_another_part_of_its_block(
    share, relay, mount, size
):
    data = share.write("file", size)
    block = size // 2 // BLOCK * BLOCK
    mnt = mount()
    assert (mnt / "file").read_bytes() == data
    mnt.unmount()
    [stored] = data_files(cache_folder(mnt))
    flip_byte(stored, block + 15_000)

    relay.clear()
    with open(mnt.start() / "file", "rb", buffering=0) as file:
        assert os.pread(file.fileno(), 100, block) == data[block : block + 100]
        assert relay.counts().read_bytes > 0
        assert file.read() == data
    assert relay.counts().read_bytes <= MB
    wait_until(lambda: cache_status(mnt)["damaged_blocks"] == 1)
    assert fetched_for(relay, mnt.remount(), {"file": data}) == 0


@pytest.mark.parametrize("fault", ["every=10", "from=1", f"from=1,writes,errno={errno.ENOSPC}"])
def test_reads_go_on_while_the_disk_fails(share, relay, mount, files, tmp_path, fault):
    failing = tmp_path / "failing"
    mnt = mount("actimeo=1")
    assert read_tree(mnt) == files
    share.make_tree("more", folders=5, files=20)
    share.write("larger", 6 * MB)
    files = read_tree(share.path)

    mnt.remount(env={"CIFSCACHE_DISK_FAULTS": f"{fault},while={failing}"})
    failing.touch()
    for _ in range(4):
        fetched_for(relay, mnt, files)
    wait_until(lambda: cache_status(mnt)["disk_errors"] > 0)
    assert len(mnt.log().splitlines()) < 10

    failing.unlink()
    wait_until_cached(relay, mnt, files)
    assert fetched_for(relay, mnt.remount(env={}), files) == 0


@pytest.mark.parametrize("command", ["refresh", "evict"])
def test_a_drop_that_the_disk_cannot_take_is_no_success(relay, mount, files, tmp_path, command):
    failing = tmp_path / "failing"
    mnt = mount(env={"CIFSCACHE_DISK_FAULTS": f"from=1,writes,while={failing}"})
    wait_until_cached(relay, mnt, files)
    failing.touch()
    result = mnt.ctl(command, mnt, check=False)
    assert result.returncode == 1 and "the cache cannot be written" in result.stderr
    failing.unlink()
    wait_until(lambda: not mnt.ctl(command, mnt, check=False).returncode)
    assert fetched_for(relay, mnt.remount(env={}), files) == sum(map(len, files.values()))


@pytest.mark.plain
def test_what_a_failing_disk_cannot_take_does_not_pile_up_in_memory(share, mount, tmp_path):
    failing = tmp_path / "failing"
    share.write("file", b"")
    os.truncate(share / "file", 400 * MB)
    os.utime(share / "file", (0, 1e9))
    mnt = mount(env={"CIFSCACHE_DISK_FAULTS": f"from=1,writes,while={failing}"})
    failing.touch()
    with watching(lambda: pss_bytes(mnt.pid)) as readings:
        run("cmp", mnt / "file", share / "file")
    assert max(readings) < 250 * MB


def test_reads_go_on_while_the_disk_is_full(relay, small_disk, mount, files):
    def fill():
        with open(small_disk / "ballast", "ab", buffering=0) as ballast:
            with pytest.raises(OSError, match="No space"):
                while True:
                    ballast.write(bytes(BLOCK))

    mnt = mount(f"cache_dir={small_disk}", "min_free=0")
    fill()
    for _ in range(2):
        fetched_for(relay, mnt, files)
    wait_until(lambda: cache_status(mnt)["failing"])
    mnt.unmount()
    fill()
    assert read_tree(mnt.start()) == files
    assert len(mnt.log(everything=True).splitlines()) < 15

    (small_disk / "ballast").unlink()
    wait_until_cached(relay, mnt.remount(), files)


@pytest.mark.parametrize("used_before", [False, True])
def test_reads_go_on_with_a_read_only_disk(relay, small_disk, mount, files, used_before):
    mnt = mount(f"cache_dir={small_disk}/cache", start=False)
    if used_before:
        assert read_tree(mnt.start()) == files
        mnt.unmount()
    run("mount", "-o", "remount,ro", small_disk)
    assert read_tree(mnt.start()) == files
    assert cache_status(mnt)["failing"]
    assert "Read-only file system" in mnt.log()


def test_min_free_is_left_on_the_disk(share, small_disk, mount):
    data = share.write("file", 24 * MB)
    mnt = mount(f"cache_dir={small_disk}", "min_free=50%")
    with watching(lambda: shutil.disk_usage(small_disk).free) as readings:
        assert (mnt / "file").read_bytes() == data
        wait_until(lambda: cache_status(mnt)["live"] > 4 * MB)
    assert min(readings) >= 8 * MB

    (small_disk / "someone else's").write_bytes(bytes(5 * MB))
    wait_until(lambda: shutil.disk_usage(small_disk).free >= 8 * MB, what="it makes way")


@contextlib.contextmanager
def watching(measure):
    """Gives a list that receives measure() every few milliseconds."""
    readings = []
    done = threading.Event()

    def watch():
        while not done.wait(0.002):
            readings.append(measure())

    watcher = Background(watch)
    try:
        yield readings
    finally:
        done.set()
        watcher.result()


def usage_at_an_instant(mnt):
    """A walk takes time, and could count both an evicted file and its successor.

    Whatever has the same size in two walks had that size at the moment between them.
    """

    def walk():
        sizes = {}
        for folder, _, names in os.walk(mnt.cache_dir):
            for path in [folder, *(f"{folder}/{name}" for name in names)]:
                with contextlib.suppress(FileNotFoundError):
                    sizes[path] = os.lstat(path).st_blocks * 512
        return sizes

    first, second = walk(), walk()
    return sum(size for path, size in first.items() if second.get(path) == size)


@pytest.mark.concurrent
@pytest.mark.parametrize("limit", [MB, 8 * MB])
def test_parallel_readers_of_files_larger_than_the_cache_never_pass_its_limit(share, mount, limit):
    contents = {f"file{n}": share.write(f"file{n}", 10 * MB + n) for n in range(4)}
    tree = share.make_tree(folders=10, files=20, size=30 * KB)
    mnt = mount(f"cache_size={limit // MB}M")

    with watching(lambda: usage_at_an_instant(mnt)) as readings:
        walker = Background(read_tree, mnt / "tree")
        assert all(at_once(lambda name: (mnt / name).read_bytes() == contents[name], contents))
        assert walker.result() == tree
        mnt.unmount()
    assert limit // 4 < max(readings) <= limit
    assert mnt.cache_usage() <= limit


def test_a_smaller_limit_holds_from_the_start(share, mount):
    data = share.write("file", 24 * MB)
    mnt = mount("cache_size=32M")
    assert (mnt / "file").read_bytes() == data
    mnt.remount("cache_size=8M")
    assert 4 * MB < mnt.cache_usage() <= 8 * MB
    assert (mnt / "file").read_bytes() == data


def test_one_pass_over_a_library_spares_the_working_set(share, relay, mount):
    share.make_tree("work", folders=2, files=20, size=20 * KB)
    share.write("work/large", 3 * MB)
    work = read_tree(share / "work")
    share.make_tree("library", folders=10, files=20, size=60 * KB)
    for number in range(8):
        share.write(f"library/film{number}", 4 * MB)

    mnt = mount("cache_size=16M")
    for _ in range(2):
        assert read_tree(mnt / "work") == work
        mnt.remount()
    assert read_tree(mnt / "library") == read_tree(share / "library")
    mnt.remount()
    relay.clear()
    assert read_tree(mnt / "work") == work
    assert relay.counts().read_bytes == 0


def test_a_crash_needs_no_cleaning_by_hand(share, relay, mount, files):
    mnt = mount()
    wait_until_cached(relay, mnt, files)
    data = share.write("stream", 16 * MB)
    relay.stall("READ")
    reader = Background((mnt.remount() / "stream").read_bytes)
    relay.wait_for_stall()
    mnt.kill(detach=False)
    relay.resume()
    assert isinstance(reader.exception(), OSError)
    stray = cache_folder(mnt) / "data" / "c999999"
    stray.write_bytes(bytes(MB))

    mnt.start()
    wait_until(lambda: not stray.exists(), what="the unknown file is swept")
    assert fetched_for(relay, mnt, files | {"stream": data}) == len(data)


def test_a_second_mount_of_one_cache_is_refused(mount, files):
    first = mount()
    with pytest.raises(MountError, match="cache in use") as refusal:
        mount(f"cache_dir={first.cache_dir}")
    assert refusal.value.returncode == 32
    assert read_tree(first) == files


def test_two_shares_can_have_one_cache_dir(server, share, mount, tmp_path):
    (tmp_path / "other").mkdir()
    other = server.add_share(tmp_path / "other")
    try:
        share.write("file", "first")
        other.write("file", "other")
        first = mount()
        second = mount(f"cache_dir={first.cache_dir}", share=other)
        assert [(mnt / "file").read_text() for mnt in (first, second)] == ["first", "other"]
        second.unmount()
    finally:
        server.remove_share(other)


def test_a_new_mount_waits_for_a_daemon_that_is_still_storing(share, relay, mount, tmp_path):
    slow = tmp_path / "slow"
    data = share.write("file", 2 * MB)
    first = mount(env={"CIFSCACHE_DISK_FAULTS": f"slow=100,while={slow}"})
    slow.touch()
    assert (first / "file").read_bytes() == data
    wait_until(lambda: not run("umount", "-c", first.path, check=False).returncode)
    second = mount(f"cache_dir={first.cache_dir}")
    assert first.wait_exit() == 0
    assert fetched_for(relay, second, {"file": data}) == 0


def test_the_cache_is_private(relay, mount, files):
    mnt = mount(wrapper=["sh", "-c", 'umask 0; exec "$@"', "sh"])
    wait_until_cached(relay, mnt, files)
    folder = cache_folder(mnt)
    for path in [folder, *folder.rglob("*")]:
        assert stat.S_IMODE(path.lstat().st_mode) == (0o700 if path.is_dir() else 0o600)

    mnt.unmount()
    shutil.chown(folder, "nobody")
    with pytest.raises(MountError, match="not private"):
        mnt.start()


def test_the_cache_works_without_io_uring(relay, mount, files):
    mnt = mount(env={"CIFSCACHE_IO_ENGINE": "pread"})
    assert read_tree(mnt) == files
    assert fetched_for(relay, mnt.remount(), files) == 0
    assert cache_status(mnt)["io_engine"] == "pread"


def test_a_newer_format_is_refused_and_left_untouched(mount, files):
    mnt = mount()
    assert read_tree(mnt) == files
    mnt.unmount()
    overwrite(cache_folder(mnt) / "index", 60, (3).to_bytes(4, "big"))
    before = read_tree(mnt.cache_dir)
    with pytest.raises(MountError, match="newer format"):
        mnt.start()
    assert read_tree(mnt.cache_dir) == before


@pytest.mark.full
@pytest.mark.plain
@pytest.mark.parametrize(
    ("program", "settings"),
    [("scale", {}), ("faults", {"CACHE_EVERY_CALL": "1"}), ("model", {"CACHE_ROUNDS": "300"})],
)
def test_the_long_runs_of_the_unit_tests(program, settings):
    run(BUILD / f"tests/unit/cache/test-cache-{program}", env=os.environ | settings, timeout=1500)
