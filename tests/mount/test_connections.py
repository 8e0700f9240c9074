"""A mount needs few connections, and draws no conclusion from losing one."""

import contextlib
import itertools
import os

import pytest
from writing import wait_for_watch

from rig import ABOUT_FILES, KB, MB, Background, read_tree, wait_until

pytestmark = pytest.mark.concurrent


@pytest.mark.smb2
def test_a_busy_mount_holds_four_connections_and_an_idle_one_one(share, relay, mount):
    tree = share.make_tree(folders=4, files=20)
    tree |= {f"large{n}": share.write(f"tree/large{n}", 4 * MB) for n in range(6)}
    relay.set_link("wan")
    mnt = mount("actimeo=600")
    readers = {name: Background((mnt / "tree" / name).read_bytes) for name in tree}
    assert {name: reader.result() for name, reader in readers.items()} == tree
    wait_until(lambda: relay.counts().connections == 1, 40, interval=0.1)
    assert 2 <= relay.counts().peak_connections <= 4
    assert relay.connections(watch=True) == relay.connections()
    assert "new" not in os.listdir(mnt)
    share.put("new", 10)
    wait_until(lambda: "new" in os.listdir(mnt), what="the watch reports")


@pytest.mark.smb2
@pytest.mark.parametrize(("options", "in_flight"), [("", 200), ("nocompound", 50)])
def test_one_connection_carries_many_requests_and_the_watch(
    share, relay, mount, options, in_flight
):
    tree = share.make_tree(folders=1, files=400, size=KB)
    relay.set_link((0, 150))
    mnt = wait_for_watch(mount(options, "connections=1", "actimeo=600"))
    mnt.ctl("warm", mnt / "tree", timeout=60)
    relay.set_link("direct")
    counts = relay.counts()
    assert counts.peak_in_flight >= in_flight
    assert (counts.related == 0) == (options == "nocompound")
    assert read_tree(mnt / "tree") == tree
    assert relay.connections(watch=True) == [counts.total_connections] == [1]


def test_a_server_that_hangs_up_on_every_request_is_an_outage(share, relay, mount):
    cached, missed = share.write("cached", 100 * KB), share.write("missed", KB)
    mnt = mount("noprefetch", "actimeo=0", "timeout=3")
    assert (mnt / "cached").read_bytes() == cached
    assert sorted(os.listdir(mnt)) == ["cached", "missed"]
    relay.hang_up_on(*ABOUT_FILES)
    relay.clear()

    def has_noticed():
        with pytest.raises(OSError) as failure:
            (mnt / "missed").read_bytes()
        assert not isinstance(failure.value, FileNotFoundError)
        return mnt.status()["state"] == "offline"

    wait_until(has_noticed, interval=0.1)
    assert relay.counts().logins > 0
    assert (mnt / "cached").read_bytes() == cached
    relay.resume()
    wait_until(lambda: mnt.status()["state"] == "online", 60, interval=0.1)
    assert (mnt / "missed").read_bytes() == missed


@pytest.mark.parametrize("command", ["NEGOTIATE", "SESSION_SETUP", "READ"])
def test_resets_are_not_taken_for_a_limit(share, relay, mount, command):
    mnt = mount("nowatch", "actimeo=0")
    relay.set_link((50, 10))
    numbers = itertools.count()

    def read_at_once():
        files = {str(n): share.write(str(n), 4 * MB) for n in itertools.islice(numbers, 4)}
        readers = {name: Background((mnt / name).read_bytes) for name in files}
        for name, reader in readers.items():
            with contextlib.suppress(OSError):
                assert reader.result() == files[name]
            (share / name).unlink()
        return relay.counts()

    relay.break_connection("after", command, count=2)
    wait_until(lambda: read_at_once().strikes, what="a connection is reset")
    relay.resume()
    relay.reset()
    relay.clear()
    wait_until(lambda: read_at_once().peak_connections > 1, what="the pool grows again")


@pytest.mark.smb2
def test_a_connection_keeps_few_handles_however_many_files_are_read(share, mount):
    files = {str(number): share.write(str(number), 200 * KB) for number in range(400)}
    mnt = mount("connections=1", "noprefetch")
    most = 0
    for number, (name, data) in enumerate(files.items()):
        with open(mnt / name, "rb", buffering=0) as file:
            assert file.read(4 * KB) == data[: 4 * KB]
        if number % 20 == 19:
            most = max(most, len(share.open_files()))
    assert 0 < most <= 256
