"""The mount learns what the server is like from its answers, and writes nothing to find out."""

import re

from writing import both_modes, snapshot, wait_for_watch

from rig import wait_until

TRAITS = {
    *("case_sensitive", "stable_ids", "complete_listings", "current_listings"),
    *("watch", "compounds", "leases", "server_copy", "flush", "locks"),
    *("hard_links", "xattrs", "listed_xattrs", "zeroing"),
}


def test_status_shows_every_trait(share, mount):
    share.write("file", 1)
    mnt = wait_for_watch(mount())
    assert snapshot(mnt) == snapshot(share)
    profile = mnt.status()["profile"]
    assert set(profile) == TRAITS | {"time_step_ns"}
    assert all(isinstance(profile[trait], bool | None) for trait in TRAITS)
    assert profile["time_step_ns"] is None or profile["time_step_ns"] > 0
    assert profile["watch"] is True

    words = {
        "case_sensitive": ("ignores case", "case-sensitive"),
        "stable_ids": ("ids not used", "stable ids"),
        "compounds": ("no compounds", "compounds"),
    }
    row = re.search(r"^  Profile +(.+(\n {12}.+)*)", mnt.ctl("status", mnt).stdout, re.MULTILINE)
    shown = set(re.split(r", |\n +", row[1]))
    for trait, pair in words.items():
        assert shown & set(pair) == (set() if profile[trait] is None else {pair[profile[trait]]})


def test_a_refused_watch_shows(relay, mount):
    relay.refuse_watch()
    mnt = mount()
    wait_until(lambda: mnt.status()["profile"]["watch"] is False, interval=0.1)


@both_modes
def test_mounting_and_reading_write_nothing(share, relay, mount, mode):
    data = share.write("file", 1)
    before = share.path.stat().st_ctime_ns
    assert snapshot(mount(mode)) == {"file": data}
    counts = relay.settle()
    assert (counts["WRITE"], counts["SET_INFO"]) == (0, 0)
    assert share.path.stat().st_ctime_ns == before
