"""Read-ahead runs ahead of a stream, and costs other readers little."""

import os
import random

import pytest

from rig import KB, MB, Background, wait_until


@pytest.fixture
def film(share):
    return share.write("film", 24 * MB)


def test_a_stream_has_several_reads_in_flight(film, relay, mount):
    relay.set_link((1000, 40))
    mnt = mount()
    assert (mnt / "film").read_bytes() == film
    counts = relay.counts()
    assert max(counts.peak_in_flight, counts.peak_connections) >= 3
    assert counts.read_bytes == len(film)
    # Requests grow with the measured rate, which depends on the load of this machine. So only their
    # least size is certain here; tests/unit/remote/test_link.c checks the growth.
    assert counts["READ"] <= len(film) // (64 * KB)


def test_a_stream_is_fetched_ahead_of_its_reader(film, relay, mount):
    relay.set_link((1000, 40))
    with open(mount() / "film", "rb", buffering=0) as file:
        assert b"".join(file.read(128 * KB) for _ in range(64)) == film[: 8 * MB]
        # The kernel's own read-ahead accounts for 2 MiB at most.
        wait_until(lambda: relay.counts().read_bytes > 10 * MB)


def test_the_readahead_option_caps_the_window(film, relay, mount):
    relay.set_link((1000, 20))
    with open(mount("readahead=1M") / "film", "rb", buffering=0) as file:
        assert b"".join(file.read(128 * KB) for _ in range(64)) == film[: 8 * MB]
        assert relay.settle().read_bytes <= (8 + 2 + 1) * MB


@pytest.mark.parametrize("piece", [4 * KB, 64 * KB])
def test_the_first_64_kib_fetch_at_most_1_mib(film, relay, mount, piece):
    with open(mount() / "film", "rb", buffering=0) as file:
        assert b"".join(file.read(piece) for _ in range(64 * KB // piece)) == film[: 64 * KB]
        assert relay.settle().read_bytes <= MB


def test_random_reads_fetch_at_most_128_kib_each(film, relay, mount):
    offsets = random.Random(1).sample(range(0, len(film), 4 * KB), 40)
    with open(mount() / "film", "rb", buffering=0) as file:
        for offset in offsets:
            assert os.pread(file.fileno(), 4 * KB, offset) == film[offset : offset + 4 * KB]
        assert relay.settle().read_bytes <= len(offsets) * 128 * KB


@pytest.mark.parametrize("access", ["rw", "ro"])
def test_a_player_that_reopens_the_file_keeps_its_read_ahead(film, share, relay, mount, access):
    relay.set_link((1000, 40))
    mnt = mount(access, "actimeo=3600")

    def play(end):
        for offset in range(0, end, 64 * KB):
            with open(mnt / "film", "rb", buffering=0) as file:
                file.seek(offset)
                assert file.read(64 * KB) == film[offset : offset + 64 * KB]

    play(8 * MB)
    wait_until(lambda: relay.counts().read_bytes > 10 * MB)
    play(len(film))
    assert relay.settle().read_bytes == len(film)
    mnt.drop_kernel_caches("film")
    wait_until(lambda: not share.handles())
    relay.clear()
    play(len(film))
    assert relay.counts().requests == 0


@pytest.mark.concurrent
def test_interleaved_and_backward_streams_fetch_nothing_twice(film, relay, mount):
    third = len(film) // 3
    with open(mount() / "film", "rb", buffering=0) as file:
        for step in range(0, third, 128 * KB):
            for offset in (step, third + step, len(film) - step - 128 * KB):
                assert os.pread(file.fileno(), 128 * KB, offset) == film[offset:][: 128 * KB]
    assert relay.settle().read_bytes == len(film)


@pytest.mark.concurrent
def test_a_hit_does_not_wait_behind_misses(share, relay, mount):
    cached = share.write("cached", 2 * MB)
    missing = {f"other{n}": share.write(f"other{n}", MB) for n in range(24)}
    mnt = mount("actimeo=3600", "timeout=300", "noprefetch")
    assert (mnt / "cached").read_bytes() == cached
    mnt.remount()
    assert len(os.listdir(mnt)) == 25

    relay.stall("READ")
    readers = [Background((mnt / name).read_bytes) for name in missing]
    relay.wait_for_stall()
    assert Background((mnt / "cached").read_bytes).result(30) == cached
    assert not any(reader.done() for reader in readers)
    relay.resume()
    assert [reader.result() for reader in readers] == list(missing.values())
