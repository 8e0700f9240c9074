"""Programs that read a file while others change it. Each answer must be one that the file had."""

import errno
import os
import random
import struct
import threading
import time

import pytest
from writing import assert_everywhere, both_modes, opened

from rig import KB, MB, Background

pytestmark = pytest.mark.concurrent
STEPS = int(os.environ.get("CIFSCACHE_RACE_STEPS", 60))
NO_ZEROS = bytes(range(1, 252)) * (2 * MB // 251)


def race(change, *others):
    """Calls each function over and over, with a generator, until `change` has had its turns."""
    done = threading.Event()

    def repeat(function, seed):
        generator = random.Random(seed)
        while not done.wait(generator.choice([0, 0.001])):
            function(generator)

    running = [Background(repeat, function, seed) for seed, function in enumerate(others)]
    generator = random.Random(len(others))
    try:
        for _ in range(STEPS):
            change(generator)
            time.sleep(generator.choice([0, 0.002, 0.03]))
    finally:
        done.set()
        for each in running:
            each.result()


@both_modes
@pytest.mark.parametrize("who", ["we", pytest.param("they", marks=pytest.mark.full)])
def test_a_file_that_shrinks_and_grows_never_reads_as_zeros(
    share, relay, make_relay, mount, mode, who
):
    size = len(share.write("file", NO_ZEROS))
    relay.set_link((0, 4))
    mnt = mount(mode)
    path = (mnt if who == "we" else mount(relay=make_relay(share.server))) / "file"

    def resize(generator):
        nonlocal size
        way = generator.choices(["truncate", "rewrite", "extend"], [3, 1, 5])[0]
        if way == "truncate":
            size = generator.randint(0, size)
            os.truncate(path, size)
        elif way == "rewrite":
            size = path.write_bytes(NO_ZEROS[: generator.randint(0, 300 * KB)])
        else:
            more = NO_ZEROS[size:][: generator.choice([100, 5 * KB, 400 * KB])]
            with opened(path, os.O_WRONLY) as writer:
                size += os.pwrite(writer, more, size)

    def read(generator):
        offset = generator.choice([0, generator.randint(0, 500 * KB)])
        try:
            found = os.pread(fd, generator.choice([100, 4 * KB, 200 * KB]), offset)
        except OSError as error:
            assert who == "they" and error.errno == errno.ESTALE  # see LIMITS
            return
        if not NO_ZEROS.startswith(found, offset):
            # On any filesystem, Linux clears the rest of the last page under a reader's hands.
            assert bytes(4 * KB) not in found
            assert all(byte in (0, NO_ZEROS[at]) for at, byte in enumerate(found, offset))

    with opened(mnt / "file", os.O_RDONLY) as fd:
        race(resize, read, read)


@both_modes
@pytest.mark.parametrize("pages", [20, 400])
def test_no_read_is_older_than_our_last_write(share, relay, mount, mode, pages):
    def page(number, version):
        return struct.pack("<II", number, version) * 512

    share.write("a", b"".join(page(number, 0) for number in range(pages)))
    relay.set_link((0, 4))
    mnt = mount(mode)
    names = ["a", "b"]
    versions = [0] * pages

    def change(generator):
        if generator.random() < 0.1:
            (mnt / names[0]).rename(mnt / names[1])
            names.reverse()
        with opened(mnt / names[0], os.O_WRONLY) as writer:
            for number in generator.sample(range(pages), 5):
                os.pwrite(writer, page(number, versions[number] + 1), number * 4 * KB)
                versions[number] += 1

    def read(generator):
        first = generator.randrange(pages)
        oldest = versions[first:][: generator.choice([1, 40])]
        found = os.pread(generator.choice([cached, direct]), len(oldest) * 4 * KB, first * 4 * KB)
        for at, version in enumerate(oldest):
            number, seen = struct.unpack_from("<II", found, at * 4 * KB)
            assert number == first + at and seen >= version

    def forget(generator):
        way = generator.choice(["evict", "refresh", "pages", "pages"])
        if way == "pages":
            os.posix_fadvise(cached, 0, 0, os.POSIX_FADV_DONTNEED)
        else:
            mnt.ctl(way, mnt)
        time.sleep(0.02)

    with opened(mnt / "a", os.O_RDONLY) as cached, opened(mnt / "a", os.O_DIRECT) as direct:
        race(change, read, read, forget)
    assert_everywhere(mnt, {names[0]: b"".join(map(page, range(pages), versions))})
