"""Pins: commands that run at the same time, and the file that keeps them."""

import pytest
from machine import Terminal
from outages import LONG

from rig import CTL, KB, MB, Background, MountError


def test_a_pin_that_does_not_fit_is_refused_while_another_waits(share, relay, mount):
    names = ["first", "second", "third"]
    share.write("pinned", 10 * MB)
    share.write("small", 1 * KB)
    for name in names:
        share.write(name, 10 * MB)
    mnt = mount("cache_size=24M", "noprefetch", LONG)
    mnt.ctl("pin", mnt / "pinned")

    def pin(name):
        return mnt.ctl("pin", mnt / name, check=False)

    relay.stall("READ")
    small = Background(pin, "small")
    relay.wait_for_stall()
    waiting = [Background(pin, name) for name in names]
    relay.settle(0.5)
    relay.resume()
    assert small.result().returncode == 0
    assert all("do not fit" in command.result().stderr for command in waiting)
    assert mnt.status()["pins"] == ["pinned", "small"]


def test_an_unpin_that_is_stopped_while_it_waits_unpins_nothing(share, relay, mount):
    for name in ("kept", "slow", "last"):
        share.write(name, 1 * KB)
    mnt = mount("noprefetch", LONG)
    mnt.ctl("pin", mnt / "kept")
    relay.stall("READ")
    slow = Background(mnt.ctl, "pin", mnt / "slow")
    relay.wait_for_stall()
    with Terminal(CTL, "unpin", mnt / "kept") as terminal:
        terminal.interrupt_at("files")
    relay.resume()
    slow.result()
    mnt.ctl("pin", mnt / "last")
    assert sorted(mnt.status()["pins"]) == ["kept", "last", "slow"]


def test_pins_that_cannot_be_read_stop_the_mount(share, mount):
    share.write("file", 1 * KB)
    mnt = mount()
    mnt.ctl("pin", mnt / "file")
    mnt.unmount()
    (pins,) = mnt.state_dir.rglob("pins")
    kept = pins.rename(pins.with_name("kept"))
    pins.mkdir()
    with pytest.raises(MountError, match="cannot load the pins"):
        mnt.start()
    pins.rmdir()
    kept.rename(pins)
    assert mnt.start().status()["pins"] == ["file"]
