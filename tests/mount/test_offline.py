"""A server that is gone or silent, and its return."""

import errno
import os
import time

import pytest
from outages import LONG, SHORT, SLACK, TIMEOUT, both_outages, take_down, within
from writing import (
    assert_everywhere,
    both_modes,
    fails_with,
    go_offline,
    go_online,
    opened,
    snapshot,
    uploaded,
)

from rig import KB, MB, Background, MountError, random_bytes, read_tree, run, wait_until


@both_outages
def test_what_is_cached_is_served_and_the_rest_fails_at_once(share, relay, mount, outage):
    tree = share.make_tree(folders=3, files=3)
    large = share.write("large", 8 * MB)
    share.write("unread", 10 * KB)
    share.write("unlisted/file", 10)
    mnt = mount(SHORT, "actimeo=0", "noprefetch")
    assert read_tree(mnt / "tree") == tree
    names = sorted(os.listdir(mnt))
    with opened(mnt / "large", os.O_RDONLY) as fd:
        assert os.pread(fd, 4 * KB, 0) == large[: 4 * KB]
    mnt.drop_kernel_caches()

    outage(relay)
    with within(TIMEOUT + SLACK):
        assert sorted(os.listdir(mnt)) == names
    assert mnt.status()["state"] == "offline"
    rounds = 10
    with within(rounds * TIMEOUT / 2):
        for _ in range(rounds):
            assert read_tree(mnt / "tree") == tree
            assert not (mnt / "never there").exists()
            os.statvfs(mnt)
            with fails_with(errno.EHOSTDOWN):
                (mnt / "unread").read_bytes()
            with fails_with(errno.EHOSTDOWN):
                os.listdir(mnt / "unlisted")
            with fails_with(errno.EHOSTDOWN):
                os.stat(mnt / "unlisted/file")
            with fails_with(errno.EHOSTDOWN):
                os.mkdir(mnt / "new")
            with opened(mnt / "large", os.O_RDONLY) as fd:
                assert os.pread(fd, 4 * KB, 0) == large[: 4 * KB]
                with fails_with(errno.EHOSTDOWN):
                    os.pread(fd, 4 * KB, 6 * MB)

    relay.clear()
    go_online(mnt, relay)
    assert read_tree(mnt / "tree") == tree
    assert relay.counts().read_bytes == 0
    assert os.listdir(mnt / "unlisted") == ["file"]
    assert (mnt / "large").read_bytes() == large
    assert (mnt.log().count("is offline"), mnt.log().count("is online")) == (1, 1)
    assert mnt.status()["network"]["outages"] == 1


def test_a_folder_known_in_part_is_not_listed_in_part(share, relay, mount):
    for number in range(5):
        share.write(f"folder/{number}", 10)
    mnt = mount(SHORT, "noprefetch")
    data = (mnt / "folder/0").read_bytes()
    go_offline(mnt, relay)
    for _ in range(2):
        assert (mnt / "folder/0").read_bytes() == data
        with fails_with(errno.EHOSTDOWN):
            os.listdir(mnt / "folder")
        with fails_with(errno.EHOSTDOWN):
            os.stat(mnt / "folder/1")
        mnt.remount()


@both_outages
def test_a_mount_starts_from_its_cache_and_goes_online_by_itself(share, relay, mount, outage):
    tree = share.make_tree(folders=2, files=3)
    mnt = mount(SHORT, "actimeo=1000")
    assert read_tree(mnt / "tree") == tree
    mnt.unmount()
    outage(relay)
    with within(TIMEOUT + 2 * SLACK):
        mnt.start()
    assert mnt.status()["state"] == "offline"
    assert read_tree(mnt / "tree") == tree

    changed, deleted = sorted(tree)[:2]
    tree[changed] = share.write(f"tree/{changed}", "changed meanwhile")
    tree["added"] = share.write("tree/added", "added meanwhile")
    (share / "tree" / deleted).unlink()
    del tree[deleted]
    go_online(mnt, relay)
    wait_until(lambda: mnt.status()["watch"], what="the watch is armed")
    wait_until(lambda: read_tree(mnt / "tree") == tree, what="everything is revalidated")
    tree["added"] = share.put("tree/added", "seen through the watch")
    wait_until(lambda: read_tree(mnt / "tree") == tree, what="the watch reports")


def test_a_share_never_seen_is_not_mounted_as_empty(relay, mount):
    take_down(relay)
    mnt = mount(SHORT, start=False)
    for _ in range(2):
        with pytest.raises(MountError) as failure:
            mnt.start()
        assert failure.value.returncode == 32


def test_reconnecting_backs_off(relay, mount):
    mnt = mount(SHORT)
    go_offline(mnt, relay)
    relay.limit_sessions(0, "reset")
    relay.resume()
    relay.clear()
    start = time.monotonic()
    while time.monotonic() < start + 2:
        os.statvfs(mnt)
    counts = relay.counts()
    assert counts.total_connections + counts.refused_connections <= 4 * (time.monotonic() - start)


def test_open_files_carry_on_after_an_outage(share, relay, mount):
    data = share.write("read", 8 * MB)
    mnt = mount(SHORT, "writeback")
    with opened(mnt / "read", os.O_RDONLY) as reader, opened(mnt / "written") as writer:
        assert os.pread(reader, KB, 0) == data[:KB]
        os.write(writer, b"before ")
        go_offline(mnt, relay)
        with fails_with(errno.EHOSTDOWN):
            os.pread(reader, KB, 6 * MB)
        os.write(writer, b"during ")
        os.fsync(writer)
        go_online(mnt, relay)
        assert os.pread(reader, 8 * MB, 0) == data
        os.write(writer, b"after")
    wait_until(lambda: snapshot(share).get("written") == b"before during after", what="it uploads")


@pytest.mark.parametrize("option", ["nooffline", "cache=strict"])
def test_a_mount_that_must_not_serve_offline(share, relay, mount, option):
    data = share.write("folder/file", 10 * KB)
    mnt = mount(SHORT, "actimeo=0", option)
    assert read_tree(mnt) == {"folder/file": data}
    go_offline(mnt, relay)
    for look in (os.listdir, os.stat):
        with fails_with(errno.EHOSTDOWN):
            look(mnt / "folder")
    for name in ("folder/file", "missing"):
        with fails_with(errno.EHOSTDOWN):
            (mnt / name).read_bytes()
    mnt.unmount()
    with pytest.raises(MountError):
        mnt.start()

    relay.resume()
    relay.clear()
    assert read_tree(mnt.start()) == {"folder/file": data}
    assert relay.counts().read_bytes == 0


def test_hard_waits_for_the_server_and_serves_hits_meanwhile(share, relay, mount):
    cached = share.write("cached", 10 * KB)
    small = share.write("small", 10 * KB)
    large = share.write("large", MB)
    share.write("unlisted/file", 10)
    share.write("folder/doomed", 10)
    mnt = mount(SHORT, "hard", "noprefetch")
    os.listdir(mnt)
    assert (mnt / "cached").read_bytes() == cached
    with opened(mnt / "written") as writer, opened(mnt / "large", os.O_RDONLY) as reader:
        # No program is started from here on: it would close its copy of the writer, and wait too.
        take_down(relay)
        calls = [
            Background((mnt / "small").read_bytes),
            Background(os.pread, reader, MB, 0),
            Background(os.listdir, mnt / "unlisted"),
            Background(lambda: (os.write(writer, b"patient"), os.fsync(writer))),
            Background(os.unlink, mnt / "folder/doomed"),
        ]
        wait_until(lambda: "is offline" in mnt.log())
        time.sleep(0.5)
        assert Background((mnt / "cached").read_bytes).result(20) == cached
        assert not [call for call in calls if call.done()]
        relay.resume()
        assert [call.result(30) for call in calls] == [small, large, ["file"], (7, None), None]
    assert (share / "written").read_bytes() == b"patient"
    assert not (share / "folder/doomed").exists()


def reset(_server, relay):
    relay.reset()


def crash(server, _relay):
    server.kill()
    server.start()


def restart(server, _relay):
    server.restart()


def close_share(server, _relay):
    run("smbcontrol", "-s", server.conf_path, "smbd", "close-share", "*")


breaks = pytest.mark.parametrize(
    "upset",
    [
        reset,
        pytest.param(crash, marks=pytest.mark.private_server),
        pytest.param(close_share, marks=pytest.mark.private_server),
        pytest.param(restart, marks=[pytest.mark.private_server, pytest.mark.full]),
    ],
)


def upset_twice(upset, server, relay, direction):
    for _ in range(2):
        relay.clear()
        wait_until(lambda: getattr(relay.counts(), direction) > MB, what="data is on its way")
        upset(server, relay)
    relay.set_link("direct")


@breaks
@pytest.mark.concurrent
def test_a_short_break_is_invisible_in_mid_read(server, share, relay, mount, upset):
    data = share.write("file", 24 * MB)
    mnt = mount(LONG)
    relay.set_link((40, 1))
    reading = Background((mnt / "file").read_bytes)
    upset_twice(upset, server, relay, "bytes_down")
    assert reading.result(60) == data
    assert mnt.status()["network"]["outages"] == 0


@breaks
@both_modes
def test_a_short_break_is_invisible_in_mid_write(server, relay, mount, upset, mode):
    data = random_bytes(16 * MB)
    mnt = mount(LONG, mode)
    relay.set_link((40, 1))
    writing = Background((mnt / "file").write_bytes, data)
    upset_twice(upset, server, relay, "bytes_up")
    writing.result(60)
    assert snapshot(uploaded(mnt)) == {"file": data}
    assert mnt.status()["network"]["outages"] == 0


def test_a_rename_cut_short_by_a_crash_shows_no_spare_name(share, relay, mount):
    new = share.write("new", KB)
    share.write("target", KB)
    mnt = mount(LONG, "writeback", "nowatch", "actimeo=0")
    relay.refuse_replacing()
    relay.set_link((100, 200))
    os.rename(mnt / "new", mnt / "target")
    wait_until(lambda: not (share / "target").exists(), what="the target is moved aside")
    mnt.kill()
    relay.resume()
    relay.set_link((100, 100))
    mnt.start()
    for _ in range(3):
        assert os.listdir(mnt) == ["target"]
    relay.set_link("direct")
    assert snapshot(uploaded(mnt)) == {"target": new}


@both_modes
def test_what_a_crash_left_hidden_does_not_keep_its_folder(share, mount, mode):
    share.write("folder/file", KB)
    mnt = mount(LONG, mode)
    assert os.listdir(mnt / "folder") == ["file"]
    with opened(mnt / "folder/file", os.O_RDONLY):
        os.unlink(mnt / "folder/file")
        uploaded(mnt)
        mnt.kill()
    assert len(os.listdir(share / "folder")) == 1
    with opened(mnt.start() / "pending"):
        os.rmdir(mnt / "folder")
    assert_everywhere(mnt, {"pending": b""})


@pytest.mark.private_server
def test_a_share_that_is_withdrawn_for_a_while_is_an_outage(server, share, mount):
    tree = share.make_tree(folders=2, files=2)
    share.write("unlisted/file", 10)
    mnt = mount(SHORT, "actimeo=0", "noprefetch")
    assert read_tree(mnt / "tree") == tree
    share.conf = ["available = no"]
    server.restart()
    assert read_tree(mnt / "tree") == tree
    with fails_with(errno.EHOSTDOWN):
        os.stat(mnt / "unlisted/file")
    share.conf = []
    server.restart()
    wait_until(lambda: mnt.status()["state"] == "online", interval=0.1)
    assert os.listdir(mnt / "unlisted") == ["file"]


def test_a_folder_stays_in_sight_while_its_former_parent_is_renamed(share, relay, mount):
    data = share.write("old/inner/file", KB)
    mnt = mount(LONG, "writeback", "noprefetch", "actimeo=0")
    assert snapshot(mnt)["old/inner/file"] == data
    mnt.unmount()
    take_down(relay)
    mnt.start()
    os.rename(mnt / "old", mnt / "new")
    (mnt / "new/inner/file").write_bytes(data)  # the second rename waits for its upload
    os.rename(mnt / "new/inner", mnt / "outside")
    mnt.unmount()
    relay.resume()
    relay.withhold("SET_INFO")
    mnt.start()
    wait_until((share / "new").exists, what="the first rename is on its way")
    assert sorted(os.listdir(mnt)) == ["new", "outside"]
    reading = Background(read_tree, mnt / "outside")
    time.sleep(0.5)
    relay.set_link((100, 20))
    relay.resume()
    assert reading.result(30) == {"file": data}
    assert_everywhere(mnt, {"new": None, "outside": None, "outside/file": data})
