"""What writing sends over the link, and what it leaves in the cache."""

import os

from writing import assert_everywhere, both_modes, opened, uploaded

from rig import ALWAYS, KB, MB, random_bytes, run, wait_until

pytestmark = both_modes


def test_a_small_change_moves_only_its_bytes(share, relay, mount, mode):
    data = bytearray(share.write("big", 8 * MB))
    inode = (share / "big").stat().st_ino
    mnt = mount(mode)
    with opened(mnt / "big") as fd:
        os.pwrite(fd, b"patch", 3 * MB + 7)
    data[3 * MB + 7 : 3 * MB + 12] = b"patch"
    assert (uploaded(mnt) / "big").read_bytes() == data
    counts = relay.settle()
    assert counts.written_bytes <= 4 * KB and counts.read_bytes <= 128 * KB
    assert (share / "big").stat().st_ino == inode
    assert (mnt / "big").read_bytes() == data


def test_a_small_change_keeps_the_rest_cached(share, relay, mount, mode):
    data = bytearray(share.write("big", 4 * MB))
    mnt = mount(mode)
    assert (mnt / "big").read_bytes() == data
    with opened(mnt / "big") as fd:
        os.pwrite(fd, b"patch", MB)
    data[MB : MB + 5] = b"patch"
    mnt.remount()
    relay.clear()
    assert (mnt / "big").read_bytes() == data
    assert relay.counts().read_bytes <= 128 * KB


def test_overwriting_keeps_the_owner_on_the_server(share, mount, mode):
    share.write("file", 10 * KB)
    os.chown(share / "file", 1234, 1234)
    mnt = mount(mode)
    (mnt / "file").write_bytes(b"new")
    assert_everywhere(mnt, {"file": b"new"})
    assert (share / "file").stat().st_uid == 1234


def test_what_was_written_stays_cached(share, relay, mount, mode):
    share.write("replaced", 10 * KB)
    mnt = mount(mode)
    files = {"small": random_bytes(3 * KB), "large": random_bytes(3 * MB + 5), "new": b"newer"}
    for name, data in files.items():
        (mnt / name).write_bytes(data)
    (mnt / "new").rename(mnt / "replaced")
    files["replaced"] = files.pop("new")
    uploaded(mnt)
    assert relay.settle().written_bytes == sum(map(len, files.values()))
    mnt.drop_kernel_caches(*files)
    assert_everywhere(mnt, files)
    assert_everywhere(mnt.remount(), files)
    assert relay.counts()["READ"] == 0


def test_another_clients_change_right_after_ours_is_noticed(share, mount, mode):
    mnt = mount(mode, "actimeo=600")
    wait_until(lambda: mnt.status()["watch"])
    (mnt / "file").write_bytes(b"ours..")
    uploaded(mnt)
    share.put("file", b"theirs")
    wait_until(lambda: (mnt / "file").read_bytes() == b"theirs")


def test_a_large_write_has_several_requests_in_flight(relay, mount, mode):
    mnt = mount(mode)
    data = random_bytes(8 * MB)
    relay.set_link("longfat")
    relay.withhold("WRITE", count=ALWAYS)
    with opened(mnt / "big") as fd:
        os.write(fd, data[: 2 * MB])
        if mode:
            os.fsync(fd)
        os.write(fd, data[2 * MB : 4 * MB])
        wait_until(lambda: relay.counts().trapped >= 2)
        relay.resume()
        os.write(fd, data[4 * MB :])
    assert (uploaded(mnt) / "big").read_bytes() == data


def test_a_reset_in_mid_write_is_invisible(relay, mount, mode):
    mnt = mount(mode)
    data = random_bytes(6 * MB)
    relay.cut_after(2 * MB, "up")
    (mnt / "big").write_bytes(data)
    assert_everywhere(mnt, {"big": data})
    assert relay.counts().cuts == 1


def test_copy_file_range(share, relay, mount, mode):
    data = share.write("source", 6 * MB)
    mnt = mount(mode)
    with opened(mnt / "source", os.O_RDONLY) as source, opened(mnt / "copy") as copy:
        os.write(copy, b"head")
        while os.copy_file_range(source, copy, 4 * MB):
            pass
    assert (uploaded(mnt) / "copy").read_bytes() == b"head" + data
    if not mode:
        counts = relay.counts()
        assert counts.read_bytes + counts.written_bytes < MB
    (mnt / "fresh").write_bytes(b"not uploaded yet")
    run("cp", mnt / "fresh", mnt / "source")
    fresh = dict.fromkeys(["fresh", "source"], b"not uploaded yet")
    assert_everywhere(mnt, fresh | {"copy": b"head" + data})
