"""A cache, pins and a journal that an earlier release wrote still work. upgrade.py records them."""

import contextlib
import itertools
import stat
import sys

import pytest
from upgrade import ARCHIVES, Site, restore
from writing import assert_everywhere, both_modes, go_online, restart_offline, snapshot

from rig import MB, ROOT, MountError, read_tree, run

RELEASES = sorted(path.name.removesuffix(".tar.xz") for path in ARCHIVES.glob("*.tar.xz"))
assert RELEASES


def release(name):
    """The journals of later releases have links and holes, which the library cannot make."""
    return pytest.param(name, marks=[] if name == "287b2d2" else [pytest.mark.smb2])


@pytest.fixture(params=map(release, RELEASES))
def site(request, tmp_path):
    with contextlib.closing(Site(tmp_path)) as site:
        site.facts = restore(ARCHIVES / f"{request.param}.tar.xz", site, tmp_path)
        site.expected = tmp_path / "expected"
        yield site
        # The log is on the site's tmpfs, so it must be read before the site closes.
        site.mount.close()
        print(site.mount.log(everything=True), end="", file=sys.stderr)
        assert not site.mount.problems()


def read_only_files(top):
    return {name for name in snapshot(top) if not (top / name).stat().st_mode & stat.S_IWUSR}


def assert_attributes(site, top):
    mtimes = site.facts["mtimes"]
    # libsmbclient sets times to the microsecond.
    found = {name: (top / name).stat().st_mtime_ns // 1000 for name in mtimes}
    assert found == {name: time // 1000 for name, time in mtimes.items()}
    assert read_only_files(top) == read_only_files(site.expected)


def assert_mount_is_as_it_was(site):
    mnt, inodes = site.mount, site.facts["inodes"]
    assert snapshot(mnt) == snapshot(site.expected)
    assert {name: (mnt / name).stat().st_ino for name in inodes} == inodes
    assert mnt.status()["pins"] == site.facts["pins"]
    assert_attributes(site, mnt)


def assert_uploaded(site):
    site.mount.ctl("sync", site.mount)
    assert_everywhere(site.mount, snapshot(site.expected))
    assert_attributes(site, site.share)
    assert_mount_is_as_it_was(site)
    assert site.mount.status()["pending_uploads"] == 0


def test_everything_is_there_offline_and_is_uploaded_later(site):
    site.relay.refuse()
    site.mount.options.append("writeback")
    status = site.mount.start().status()
    assert status["state"] == "offline" and status["pending_uploads"] > 0
    assert_mount_is_as_it_was(site)
    go_online(site.mount, site.relay)
    assert_uploaded(site)


@both_modes
def test_pending_changes_are_uploaded_and_cached_files_need_no_reads(site, mode):
    mnt = site.mount
    mnt.options += filter(None, [mode])
    mnt.start().ctl("sync", mnt)
    # Resuming an upload reads the server's file.
    site.relay.settle()
    site.relay.clear()
    for folder in ("cached", "pinned"):
        assert read_tree(mnt / folder) == read_tree(site.expected / folder)
    assert site.relay.counts()["READ"] == 0
    assert_uploaded(site)


def test_pinned_files_survive_eviction(site):
    data = site.share.write("flood", 40 * MB)
    mnt = site.mount.start()
    mnt.ctl("sync", mnt)
    assert (mnt / "flood").read_bytes() == data
    mnt.unmount()
    site.relay.refuse()
    mnt.start()
    assert read_tree(mnt / "pinned") == read_tree(site.expected / "pinned")
    with pytest.raises(OSError):
        (mnt / "cached/large").read_bytes()


def interrupt_migration(site, folder, fault):
    """Starts with that fault, and is killed. Returns whether the fault has struck."""
    report, mnt = folder / "struck", site.mount
    report.unlink(missing_ok=True)
    mnt.env = {"CIFSCACHE_DISK_FAULTS": f"{fault},guardian,report={report}"}
    with contextlib.suppress(MountError):
        mnt.start()
    struck = report.exists()
    mnt.kill()
    mnt.env = {}
    return struck


@pytest.mark.parametrize(
    ("fault", "steps"),
    [
        ("area=journal,at=middle,cut={}", range(1, 40, 6)),
        ("area=cache,writes,fatal,fail={}", range(1, 40, 6)),
        pytest.param("area=journal,at=middle,cut={}", itertools.count(1), marks=pytest.mark.full),
        pytest.param("area=journal,at=after,kill={}", itertools.count(1), marks=pytest.mark.full),
        pytest.param("area=cache,writes,fatal,fail={}", range(1, 80), marks=pytest.mark.full),
    ],
)
def test_a_migration_that_is_cut_short_loses_nothing(site, tmp_path, fault, steps):
    mnt = site.mount
    site.relay.refuse()
    mnt.options.append("writeback")
    run("cp", "-a", mnt.cache_dir, mnt.state_dir, mnt.path)
    for nth in steps:
        mnt.kill()
        run("rm", "-r", mnt.cache_dir, mnt.state_dir)
        run("cp", "-a", mnt / "cache", mnt / "state", mnt.folder)
        struck = interrupt_migration(site, tmp_path, fault.format(nth))
        assert struck or nth > 1
        mnt.start()
        assert_mount_is_as_it_was(site)
        if not struck:
            break
    go_online(mnt, site.relay)
    assert_uploaded(site)


@pytest.mark.full
def test_the_first_release_refuses_todays_formats(share, relay, mount, tmp_path):
    old = tmp_path / "old"
    old.mkdir()
    run("sh", "-c", 'git -C "$1" archive 287b2d2 | tar -x -C "$2"', "sh", ROOT, old)
    run("meson", "setup", "-Doptimization=0", old / "build", old)
    run("ninja", "-C", old / "build", timeout=1200)
    program = next(path for path in old.glob("build/**/cifscache-mount") if path.is_file())

    mnt = mount("writeback")
    (mnt / "file").write_bytes(b"old")
    mnt.ctl("sync", mnt)
    restart_offline(mnt, relay)
    (mnt / "file").write_bytes(b"pending")
    mnt.kill()
    for kept, other in ((mnt.state_dir, "cache_dir"), (mnt.cache_dir, "state_dir")):
        before = snapshot(kept)
        options = f"{mnt.all_options()},{other}={tmp_path / other}"
        result = run(program, share.unc, mnt, "-f", "-o", options, check=False, timeout=30)
        assert result.returncode and "newer" in result.stderr
        assert snapshot(kept) == before
    relay.resume()
    assert_everywhere(mnt.start(), {"file": b"pending"})
