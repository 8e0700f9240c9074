"""Which backend a mount gets."""

import pytest
from writing import assert_everywhere

from rig import KB, MountError, wait_until

NT1 = pytest.mark.private_server("server min protocol = NT1")
bad_checks = pytest.mark.parametrize("fault", ["check", "checkcrash"])


def assert_served_by(mnt, backend):
    data = mnt.share.put("theirs", 100 * KB)
    mnt.ctl("refresh", mnt)
    (mnt / "draft").write_bytes(data)
    (mnt / "draft").rename(mnt / "ours")
    assert_everywhere(mnt, {"theirs": data, "ours": data})
    assert mnt.status()["backend"] == backend


@pytest.mark.parametrize("backend", ["smb2", "library"])
def test_rsize_and_wsize_limit_each_request(share, relay, mount, backend):
    data = share.write("theirs", 40 * 8192 + 1)
    mnt = mount(f"backend={backend}", "rsize=8192", "wsize=16384")
    assert (mnt / "theirs").read_bytes() == data
    (mnt / "ours").write_bytes(data)
    counts = relay.counts()
    assert (counts.read_bytes, counts.written_bytes) == (len(data), len(data))
    assert counts["READ"] >= 41 and counts["WRITE"] >= 21
    assert (share / "ours").read_bytes() == data


def mentions_of_library(mnt):
    return [line for line in mnt.log().splitlines() if "library" in line]


@pytest.mark.smb2
@pytest.mark.smoke
def test_the_default_is_smb2(mount):
    mnt = mount()
    assert_served_by(mnt, "smb2")
    assert not mentions_of_library(mnt)


@pytest.mark.parametrize(
    ("options", "backend"),
    [
        ("backend=auto", "smb2"),
        ("backend=smb2", "smb2"),
        ("backend=auto,nocompound", "smb2"),
        ("backend=library", "library"),
        pytest.param("backend=auto,vers=1.0", "library", marks=NT1),
    ],
)
def test_options_choose_the_backend(mount, options, backend):
    assert_served_by(mount(options), backend)


@pytest.mark.parametrize(
    "options", ["backend=other", pytest.param("backend=smb2,vers=1.0", marks=NT1)]
)
def test_an_impossible_backend_fails_the_mount(mount, options):
    with pytest.raises(MountError, match="backend"):
        mount(options)


def test_the_choice_waits_for_the_first_login(relay, mount):
    mnt = mount("backend=auto")
    mnt.unmount()
    relay.refuse()
    assert mnt.start().status()["backend"] == "auto"
    relay.resume()
    wait_until(lambda: mnt.status()["state"] == "online", 60, interval=0.1)
    assert_served_by(mnt, "smb2")


@bad_checks
def test_a_failed_check_falls_back_with_one_line(relay, mount, fault):
    mnt = mount("backend=auto", env={"CIFSCACHE_SMB_FAULT": f"0:{fault}"})
    mnt.crashes_expected = fault == "checkcrash"
    relay.reset()
    assert_served_by(mnt, "library")
    assert len(mentions_of_library(mnt)) == 1


@bad_checks
def test_a_failed_check_fails_a_mount_that_demands_smb2(mount, fault):
    mnt = mount("backend=smb2", env={"CIFSCACHE_SMB_FAULT": f"0:{fault}"}, start=False)
    mnt.crashes_expected = fault == "checkcrash"
    with pytest.raises(MountError):
        mnt.start()
    assert not mnt.is_mounted()


def test_the_check_changes_nothing(share, relay, mount):
    before = share.path.stat().st_mtime_ns
    assert mount("backend=auto").status()["backend"] == "smb2"
    counts = relay.settle(0.1)
    assert counts["WRITE"] == counts["SET_INFO"] == 0
    assert share.path.stat().st_mtime_ns == before
