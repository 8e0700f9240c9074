"""Which daemon takes a mount over, with which options, and when none does."""

import errno
import os
import shutil
import signal

import pytest
from writing import (
    both_ways,
    errors_of,
    restart_offline,
    snapshot,
)

from rig import KB, MOUNT, USERNAME, WORKER, random_bytes, run, system, wait_until

DATA = random_bytes(300 * KB)
FIXED_OPTIONS = """ro nobrl inotify noexec noperm passthrough mapchars mfsymlinks noserverino
    cache=strict journal_size=4M prefixpath=below port=1 sign seal""".split()


def test_options_change_or_are_refused_by_name(share, mount, tmp_path):
    share.write("file", DATA)
    mnt = mount()
    assert (mnt / "file").stat().st_uid == 0
    mnt.restart("uid=1234", "cache_size=20M", "writeback")
    wait_until(lambda: (mnt / "file").stat().st_uid == 1234)
    pid = mnt.daemon_pid
    for option, words in [
        *((option, f"{option.partition('=')[0]} cannot change") for option in FIXED_OPTIONS),
        *(
            (f"{name}={tmp_path / 'other'}", f"{name} cannot change")
            for name in ("cache_dir", "state_dir")
        ),
        ("actimeo=0", "actimeo=0 cannot change"),
        ("username=someone", "username and domain cannot change"),
        ("cache_sise=1G", "did you mean 'cache_size'"),
        ("password=wrong", "login refused"),
    ]:
        result = mnt.ctl("restart", mnt, "-o", option, check=False)
        assert result.returncode == 1 and words in result.stderr, result.stderr
        assert mnt.daemon_pid == pid
    mnt.kill_daemon()
    assert (mnt.status()["cache"]["limit"], mnt.status()["writeback"]) == (20 << 20, True)
    mnt.ctl("restart", "--replace", "-o", mnt.all_options(), mnt)
    assert not mnt.status()["writeback"] and (mnt / "file").read_bytes() == DATA


def test_writeback_without_a_place_for_its_journal_leaves_the_old_daemon(mount, tmp_path):
    (tmp_path / "file").touch()
    mnt = mount(f"state_dir={tmp_path / 'file/state'}")
    pid = mnt.daemon_pid
    result = mnt.ctl("restart", mnt, "-o", "writeback", check=False)
    assert result.returncode == 1 and "cannot use the journal" in result.stderr
    assert mnt.daemon_pid == pid


@both_ways
def test_a_successor_uploads_a_journal_that_has_come_within_reach(
    share, relay, mount, tmp_path, succeed
):
    disk, away = tmp_path / "disk", tmp_path / "away"
    mnt = mount("writeback", f"state_dir={disk / 'state'}")
    assert os.listdir(mnt) == []
    restart_offline(mnt, relay)
    (mnt / "file").write_bytes(DATA)
    mnt.unmount()
    disk.rename(away)
    disk.touch()
    relay.resume()
    mnt.remount(f"state_dir={disk / 'state'}")
    disk.unlink()
    away.rename(disk)
    succeed(mnt)
    mnt.ctl("sync", mnt)
    assert snapshot(share) == {"file": DATA}


def test_a_password_that_was_given_once_is_enough(share, mount):
    share.write("file", DATA)
    mnt = mount("username=tester", env={"PASSWD": share.server.password})
    mnt.restart()
    mnt.kill_daemon()
    assert (mnt / "file").read_bytes() == DATA


def test_a_folder_cannot_be_swapped_for_another(share, mount):
    share.write("one/file", DATA)
    share.write("two/other", b"")
    mnt = mount("prefixpath=one")
    result = mnt.ctl("restart", mnt, "-o", "prefixpath=two", check=False)
    assert result.returncode == 1 and "prefixpath cannot change" in result.stderr
    assert os.listdir(mnt) == ["file"]


@pytest.mark.private_server
def test_a_credentials_file_that_was_replaced_is_read_no_more(server, share, mount):
    share.write("file", DATA)
    mnt = mount()
    server.set_password("changed")
    mnt.options += [f"username={USERNAME}", "password=changed"]
    mnt.ctl("restart", "--replace", "-o", mnt.all_options(), mnt)
    mnt.restart()
    mnt.kill_daemon()
    assert (mnt / "file").read_bytes() == DATA


@both_ways
def test_a_successor_does_without_the_metrics_folder(share, mount, tmp_path, succeed):
    share.write("file", DATA)
    (tmp_path / "exporter").mkdir()
    mnt = mount(f"metrics_file={tmp_path}/exporter/mount.prom")
    (tmp_path / "exporter").rename(tmp_path / "gone")
    succeed(mnt)
    assert (mnt / "file").read_bytes() == DATA
    mnt.restart(f"metrics_file={tmp_path}/mount.prom")
    wait_until((tmp_path / "mount.prom").exists)


@pytest.mark.parametrize("option", ["", "allow_root"])
def test_mount_can_remount(share, mount, tmp_path, option):
    mnt, helper = mount(option), tmp_path / "mount.fuse.cifscache"
    helper.symlink_to(MOUNT)
    listed = run("findmnt", "-no", "OPTIONS", mnt).stdout.strip()
    run(helper, share.unc, mnt, "-o", f"remount,{listed},cache_size=30M")
    assert (mnt.status()["restarts"], mnt.status()["cache"]["limit"]) == (1, 30 << 20)
    result = run(helper, share.unc, mnt, "-o", "remount,ro", check=False)
    assert result.returncode == 32 and "ro cannot change" in result.stderr


@pytest.fixture
def installed(mount, tmp_path):
    """A mount from a copy of the programs, and the path of that copy's cifscache-mount."""
    for program, folder in ((MOUNT, "bin"), (WORKER, "worker")):
        (tmp_path / folder).mkdir()
        shutil.copy(program, tmp_path / folder)
    path = tmp_path / "bin" / MOUNT.name
    return mount(wrapper=["sh", "-c", f'shift; exec {path} "$@"', "sh"]), path


def replace_program(path, script):
    path.unlink()
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


def test_the_successor_is_the_installed_program(share, installed, tmp_path):
    mnt, path = installed
    pid = mnt.daemon_pid
    replace_program(path, "exit 3")
    assert "stays as it is" in mnt.ctl("restart", mnt, check=False).stderr
    path.unlink()
    path.touch(0o644)
    assert "cannot run" in mnt.ctl("restart", mnt, check=False).stderr
    assert mnt.daemon_pid == pid
    replace_program(path, f'exec {MOUNT} "$@"')
    mnt.restart()
    assert os.readlink(f"/proc/{mnt.daemon_pid}/exe") == str(MOUNT.resolve())


def test_a_successor_that_fails_after_the_handover_counts_as_a_crash(share, installed, program):
    mnt, path = installed
    share.write("file", DATA)
    mnt.crashes_expected = True
    fd = program.open(mnt / "file", os.O_RDWR)
    program.pwrite(fd, b"patch", 0)
    limit = mnt.status()["cache"]["limit"]
    # The first one dies as it opens the cache, which the old daemon has let go by then.
    struck = path.with_name("struck")
    fault = "export CIFSCACHE_DISK_FAULTS=fail=1,fatal"
    replace_program(path, f'mkdir {struck} 2>/dev/null && {fault}\nexec {MOUNT} "$@"')
    result = mnt.ctl("restart", mnt, "-o", "cache_size=20M", check=False)
    assert result.returncode == 1 and "failed half way" in result.stderr
    assert program.pread(fd, len(DATA), 0) == b"patch" + DATA[5:]
    assert mnt.status()["cache"]["limit"] == limit
    program.close(fd)
    assert (share / "file").read_bytes() == b"patch" + DATA[5:]


def test_a_daemon_that_keeps_failing_ends_the_mount(installed):
    mnt, path = installed
    mnt.crashes_expected = True
    replace_program(path, "kill -SEGV $$")
    os.kill(mnt.daemon_pid, signal.SIGKILL)
    assert errors_of((os.statvfs, mnt)) <= {errno.ECONNABORTED, errno.ENOTCONN}
    assert mnt.wait_exit() == 2 and not mnt.is_mounted()
    assert "failed 5 times within a minute, and the last one died of SIGSEGV" in mnt.log()


@pytest.mark.parametrize("how", ["umount", "guardian", "daemon"])
@both_ways
def test_the_mount_still_ends(share, mount, succeed, how):
    mnt = mount("writeback")
    succeed(mnt)
    (mnt / "file").write_bytes(DATA)
    processes = mnt.children()
    if how == "umount":
        run("umount", mnt)
    else:
        os.kill(mnt.pid if how == "guardian" else mnt.daemon_pid, signal.SIGTERM)
    assert mnt.wait_exit() == 0 and not mnt.is_mounted()
    assert (share / "file").read_bytes() == DATA
    wait_until(lambda: not any(map(system.is_running, processes)))


def test_an_ordinary_user_can_restart(share, mount, ordinary_user):
    share.write("file", "content")
    mnt = mount(user=ordinary_user)
    mnt.restart()
    os.kill(mnt.daemon_pid, signal.SIGKILL)
    assert ordinary_user.run("cat", mnt / "file").stdout == "content"
    assert mnt.status()["restarts"] == 2
    os.kill(mnt.daemon_pid, signal.SIGTERM)
    assert mnt.wait_exit() == 0 and not mnt.is_mounted()
