"""The worker processes: how many there are, what they may do, and what happens when they fail."""

import os
import pwd
import signal
import stat
from pathlib import Path

import pytest

from rig import MB, PASSWORD, Background, read_tree, system, wait_until

pytestmark = pytest.mark.concurrent


def zygote(mnt):
    return mnt.worker_processes()[0]


def workers(mnt):
    return mnt.worker_processes()[1:]


def replaced(mnt):
    return mnt.status()["network"]["workers_replaced"]


def read_at_once(mnt, tree):
    readers = {name: Background((mnt / "tree" / name).read_bytes) for name in tree}
    return {name: reader.result() for name, reader in readers.items()}


def outages(mnt):
    return mnt.status()["network"]["outages"]


def test_the_library_backend_grows_for_work_and_shrinks_after_it(share, relay, mount):
    tree = share.make_tree(folders=4, files=20)
    relay.set_link("wan")
    mnt = mount("backend=library", "connections=12")
    assert relay.counts().connections == 2
    assert read_at_once(mnt, tree) == tree
    assert 8 <= relay.counts().peak_connections <= 12
    wait_until(lambda: relay.counts().connections == 2, what="only the watch and one worker stay")
    wait_until(lambda: len(workers(mnt)) == 2)
    assert replaced(mnt) == 0


@pytest.mark.parametrize("backend", ["smb2", "library"])
@pytest.mark.parametrize("how", ["login", "reset"])
def test_a_server_with_one_session_to_spare_is_enough(share, relay, mount, backend, how):
    tree = {f"large{n}": share.write(f"tree/large{n}", 3 * MB) for n in range(4)}
    relay.set_link((50, 10))
    relay.limit_sessions(1, how)
    mnt = mount(f"backend={backend}")
    assert read_at_once(mnt, tree) == tree
    counts = relay.counts()
    assert counts.failed_logins + counts.refused_connections > 0
    assert how == "reset" or counts.failed_logins <= 2, "a full server is not asked again soon"
    assert mnt.status()["watch"] == (backend == "smb2")
    assert outages(mnt) == 0


@pytest.mark.share_conf("max connections = 1")
def test_the_limit_of_a_samba_share_is_respected_too(share, relay, mount):
    tree = {f"large{n}": share.write(f"tree/large{n}", 3 * MB) for n in range(4)}
    relay.set_link((50, 10))
    mnt = mount()
    assert read_at_once(mnt, tree) == tree
    assert 2 <= relay.counts().total_connections <= 3
    assert mnt.status()["connections"] == 1
    assert outages(mnt) == 0


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
@pytest.mark.parametrize(
    "victims", [workers, lambda mnt: mnt.worker_processes()], ids=["workers", "all"]
)
def test_workers_that_die_or_stop_in_mid_read_are_replaced(share, relay, mount, victims, how):
    data = share.write("file", 4 * MB)
    mnt = mount("timeout=4")
    mnt.crashes_expected = True
    relay.stall("READ")
    reader = Background((mnt / "file").read_bytes)
    relay.wait_for_stall()
    struck = victims(mnt)
    system.send_signal(struck, how)
    relay.resume()
    assert reader.result() == data
    wait_until(lambda: not any(map(system.is_running, struck)), what="they are gone")
    wait_until(lambda: mnt.status()["watch"], what="the watch is back")
    assert replaced(mnt) > 0
    assert outages(mnt) == 0


def test_a_connection_that_hangs_alone_is_replaced(share, relay, mount):
    data = share.write("file", 1000)
    mnt = mount("timeout=3")
    relay.stall("READ", 1)
    assert (mnt / "file").read_bytes() == data
    assert (replaced(mnt), outages(mnt)) == (1, 0)


@pytest.mark.parametrize("fault", ["nonsense", "crash"])
def test_a_worker_that_goes_wrong_is_replaced(share, mount, fault):
    tree = share.make_tree(folders=2, files=3)
    mnt = mount(env={"CIFSCACHE_SMB_FAULT": f"4:{fault}"})
    mnt.crashes_expected = fault == "crash"
    assert read_tree(mnt / "tree") == tree
    assert replaced(mnt) == 1


def test_hostile_names_never_reach_the_kernel_or_the_disk(share, mount, tmp_path):
    tree = share.make_tree(folders=2, files=3)
    mnt = mount(env={"CIFSCACHE_SMB_FAULT": "1:names"})
    assert os.listdir(mnt) == ["tree"]
    assert read_tree(mnt / "tree") == tree
    mnt.unmount()
    assert not list(tmp_path.rglob("escape"))


def test_no_worker_outlives_a_killed_daemon(share, relay, mount):
    share.write("file", MB)
    mnt = mount()
    relay.stall("READ")
    Background((mnt / "file").read_bytes)
    relay.wait_for_stall()
    children = mnt.worker_processes()
    # The oldest worker: one that has only just been forked must run to tie itself to its parent.
    system.send_signal([workers(mnt)[0]], signal.SIGSTOP)
    mnt.kill()
    wait_until(lambda: not any(map(system.is_running, children)), 5)


def test_workers_ignore_the_signal_that_stops_the_service(share, mount):
    data = share.write("file", 1000)
    mnt = mount()
    system.send_signal(mnt.worker_processes(), signal.SIGTERM)
    assert (mnt / "file").read_bytes() == data
    assert replaced(mnt) == 0


def test_workers_have_no_privileges_and_no_way_to_the_cache(share, mount):
    data = share.write("file", MB)
    mnt = mount(env={"PRIVATE": "for the daemon"})
    assert (mnt / "file").read_bytes() == data
    nobody = pwd.getpwnam("nobody")
    assert len(mnt.worker_processes()) >= 2
    for process in (Path(f"/proc/{pid}") for pid in mnt.worker_processes()):
        lines = (process / "status").read_text().splitlines()
        status = {name: value.split() for name, value in (line.split(":", 1) for line in lines)}
        assert status["Uid"] == [str(nobody.pw_uid)] * 4
        assert status["Gid"] == [str(nobody.pw_gid)] * 4
        assert (status["Groups"], status["NoNewPrivs"]) == ([], ["1"])
        assert int(status["CapPrm"][0], 16) == 0
        for fd in (process / "fd").iterdir():
            assert int(fd.name) <= 2 or not os.readlink(fd).startswith((str(mnt.folder), "/dev/f"))
        visible = (process / "cmdline").read_text() + (process / "environ").read_text()
        assert PASSWORD not in visible and "PRIVATE" not in visible
    for folder in (*mnt.cache_dir.iterdir(), *mnt.state_dir.iterdir()):
        assert folder.stat().st_uid == 0
        assert stat.S_IMODE(folder.stat().st_mode) & 0o077 == 0


def test_setting_times_keeps_attributes_and_microseconds(share, mount):
    share.write("file", "text")
    share.write("gone", "text")
    share.client("setmode file +hr")
    mnt = mount("connections=1,actimeo=100")
    (mnt / "gone").stat()
    (share / "gone").unlink()
    with pytest.raises(OSError):
        os.utime(mnt / "gone", (1, 1))

    os.utime(mnt / "file", ns=(0, 1_500_000_000_123_456_000))
    assert (share / "file").stat().st_mtime_ns == 1_500_000_000_123_456_000
    assert "attributes: RH" in share.client("allinfo file")
