"""Previous versions, as Samba's shadow_copy2 serves them."""

import calendar
import errno
import json
import os
import time

import pytest
from writing import fails_with, snapshot

from rig import KB, MountError, random_bytes

pytestmark = [
    pytest.mark.smb2,
    pytest.mark.share_conf("vfs objects = shadow_copy2", "shadow:snapdirseverywhere = yes"),
]
FIRST, SECOND = "@GMT-2024.01.02-03.04.05", "@GMT-2025.06.07-08.09.10"
FIRST_TIME = calendar.timegm((2024, 1, 2, 3, 4, 5))
FIRST_TICKS = (FIRST_TIME + 11_644_473_600) * 10**7
OLD, NEWER, LIVE = (random_bytes(200 * KB, seed) for seed in range(3))


@pytest.fixture(autouse=True)
def versions(share):
    """The same size and mtime in all, so that only a cache of its own keeps them apart."""
    for top, content in (
        (f".snapshots/{FIRST}", OLD),
        (f".snapshots/{SECOND}", NEWER),
        (".", LIVE),
    ):
        (share / top / "dir").mkdir(parents=True)
        share.write(f"{top}/dir/file", content)
        os.utime(share / top / "dir/file", (10**9, 10**9))
    share.write(f".snapshots/{FIRST}/deleted", b"deleted")
    share.write("today", b"today")


@pytest.mark.parametrize("path", [".", "dir/file", "deleted"])
def test_they_are_listed(mount, path):
    mnt = mount()
    lines = mnt.ctl("snapshots", mnt / path).stdout.splitlines()
    assert [line.split()[0] for line in lines] == [FIRST, SECOND]
    listed = json.loads(mnt.ctl("snapshots", "--json", mnt / path).stdout)
    assert listed[0] == {"snapshot": FIRST, "time": FIRST_TIME}


@pytest.mark.parametrize("value", [FIRST, FIRST.lower(), FIRST_TICKS])
def test_a_snapshot_is_mounted_read_only(mount, value):
    mnt = mount(f"snapshot={value}", "rw")
    assert snapshot(mnt) == {"dir": None, "dir/file": OLD, "deleted": b"deleted"}
    assert mnt.status()["snapshot"] == FIRST
    with fails_with(errno.EROFS):
        (mnt / "new").touch()


def test_it_needs_no_revalidation_and_no_watch(relay, mount):
    mnt = mount(f"snapshot={FIRST}", "actimeo=0")
    before = snapshot(mnt)
    relay.settle()
    requests = relay.counts().requests
    time.sleep(1)
    mnt.drop_kernel_caches()
    assert snapshot(mnt) == before
    assert (relay.counts().requests, relay.counts()["CHANGE_NOTIFY"]) == (requests, 0)


def test_its_data_never_mixes_with_other_versions(mount):
    mnt = mount()
    for options, content in (
        ("rw", LIVE),
        (f"snapshot={FIRST}", OLD),
        (f"snapshot={SECOND}", NEWER),
    ) * 2:
        assert (mnt.remount(options) / "dir/file").read_bytes() == content


def test_a_time_without_a_snapshot_is_an_error(server, share, mount):
    plain = server.add_share(share.path)
    for of, value in ((share, FIRST_TICKS + 10**7), (plain, FIRST)):
        with pytest.raises(MountError, match="has no snapshot @GMT-2024"):
            mount(f"snapshot={value}", share=of)
    with pytest.raises(MountError, match="snapshot"):
        mount("snapshot=yesterday")
    mnt = mount(share=plain)
    assert mnt.ctl("snapshots", "--json", mnt).stdout.strip() == "[]"
    server.remove_share(plain)
