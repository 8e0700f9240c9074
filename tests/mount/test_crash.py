"""The daemon dies at a seeded point, and no acknowledged write is lost.

The faults are those of src/disk/faults.h. A failing test's name holds its seed.
"""

import contextlib
import os
import random
import shutil

import pytest
from writing import assert_everywhere, opened, restart_offline, snapshot, uploaded

from rig import KB, Background, MountError, wait_until

STEPS = 40
FAULTS = "CIFSCACHE_DISK_FAULTS"


def seeds(quick, full):
    return [pytest.param(n, marks=[pytest.mark.full] * (n >= quick)) for n in range(full)]


def write_at(path, offset, data):
    with opened(path, os.O_WRONLY) as fd:
        os.pwrite(fd, data, offset)


def sync_file(path):
    with opened(path, os.O_WRONLY) as fd:
        os.fsync(fd)


def create(path):
    with opened(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC):
        pass


def choose_step(generator, tree):
    """A function and its arguments, of which the strings are paths. It makes one change."""
    files = sorted(name for name in tree if tree[name] is not None)
    folders = sorted(name for name in tree if tree[name] is None)
    fresh = os.path.join(generator.choice(["", *folders]), generator.choice("abcdef"))
    if not files:
        return create, fresh
    file = generator.choice(files)
    data = generator.randbytes(generator.choice([10, 5000, 100 * KB]))
    steps = [(write_at, file, generator.randrange(40) * 4 * KB, data)] * 5
    steps += [(create, fresh), (os.rename, file, generator.choice([fresh, *files]))] * 2
    steps += [(os.truncate, file, generator.randrange(100 * KB)), (create, file)]
    steps += [(os.unlink, file), (os.mkdir, fresh), (sync_file, file), (sync_file, file)]
    for folder in generator.sample(folders, min(len(folders), 1)):
        steps += [(os.rename, folder, fresh), (os.rmdir, folder)]
    return generator.choice(steps)


def perform(top, function, *arguments):
    function(*(top / each if isinstance(each, str) else each for each in arguments))


class Script:
    """Seeded steps, rehearsed on a local copy of the share. states[n] is the tree after n."""

    def __init__(self, seed, share, tmp_path):
        self.generator = random.Random(seed)
        for name, size in (("a", 200 * KB), ("b", 100), ("c/d", 5000)):
            share.write(name, size)
        local = shutil.copytree(share.path, tmp_path / "rehearsal")
        self.steps, self.states = [], [snapshot(local)]
        while len(self.steps) < STEPS:
            step = choose_step(self.generator, self.states[-1])
            with contextlib.suppress(OSError):
                perform(local, *step)
                self.steps.append(step)
                self.states.append(snapshot(local))
        self.done = self.synced = 0

    def run(self, mnt):
        try:
            for step in self.steps:
                perform(mnt, *step)
                self.done += 1
                if step[0] is sync_file:
                    self.synced = self.done
        except OSError:
            mnt.process.wait(60)  # only the daemon's death excuses an error

    def fault(self, kind, calls):
        at = self.generator.choice(["before", "middle", "after"])
        call, seed = self.generator.randint(1, calls), self.generator.randrange(1 << 30)
        return f"{kind}={call},at={at},seed={seed},guardian"

    def check(self, mnt, acknowledged):
        """A last daemon, with or without writeback and the cache, must finish the job."""
        if self.generator.random() < 0.3:
            mnt.delete_cache()
        mnt.remount(self.generator.choice(["writeback", "rw"]), env={})
        shown = snapshot(mnt)
        mnt.ctl("sync", mnt)
        print(mnt.status()["problems"], {name: data and len(data) for name, data in shown.items()})
        if shown not in self.states[acknowledged : self.done + 2]:
            assert shown == self.states[self.done]
        assert_everywhere(mnt, shown)


def bury(mnt, relay):
    """A dead connection's smbd may still act: it stamps a written file, as a rival's edit would."""
    mnt.kill()
    wait_until(lambda: not relay.counts().connections and not mnt.share.is_served())


@pytest.mark.parametrize("kind", ["kill", "cut"])
@pytest.mark.parametrize("seed", seeds(4, 150))
def test_death_at_a_journal_call(share, relay, mount, tmp_path, kind, seed):
    script = Script(f"{kind}{seed}", share, tmp_path)
    armed, trigger = tmp_path / "armed", tmp_path / "trigger"
    extra = f",trigger={trigger}" if kind == "cut" else ""
    mnt = mount("writeback", env={FAULTS: f"{script.fault(kind, 160)},while={armed}{extra}"})
    armed.touch()
    script.run(mnt)
    mnt.ctl("sync", mnt, check=False)
    if kind == "cut":
        trigger.touch()
        mnt.process.wait(60)
    bury(mnt, relay)

    with contextlib.suppress(MountError):
        mnt.remount(env={FAULTS: script.fault(kind, 120)})
        mnt.ctl("sync", mnt, check=False)
    bury(mnt, relay)
    script.check(mnt, script.synced if kind == "cut" else script.done)


@pytest.mark.smb2
@pytest.mark.parametrize("seed", seeds(2, 10))
def test_a_power_cut_leaves_no_stage_behind(share, relay, mount, tmp_path, seed):
    share.write("file", 300 * KB)
    trigger, new = tmp_path / "trigger", random.Random(seed).randbytes(300 * KB)
    mnt = mount("writeback", env={FAULTS: f"trigger={trigger},seed={seed},guardian"})
    relay.withhold("WRITE")
    write_at(mnt / "file", 0, new)
    relay.wait_for_trap()
    trigger.touch()
    mnt.process.wait(60)
    bury(mnt, relay)
    relay.resume()
    assert snapshot(uploaded(mnt.remount(env={}))) == {"file": new}


@pytest.mark.parametrize("seed", seeds(3, 10))
def test_a_power_cut_does_not_replay_a_change_over_a_direct_one(
    share, relay, mount, tmp_path, seed
):
    trigger = tmp_path / "trigger"
    mnt = mount("writeback")
    snapshot(mnt)
    restart_offline(mnt, relay)
    (mnt / "file").write_bytes(b"old")
    mnt.unmount()
    relay.resume()
    mnt.remount("rw", env={FAULTS: f"trigger={trigger},seed={seed},guardian"})
    create(mnt / "file")
    trigger.touch()
    mnt.process.wait(60)
    bury(mnt, relay)
    assert snapshot(uploaded(mnt.remount(env={}))) == {"file": b""}


def kill_after_requests(mnt, relay, count, work):
    """The link's delay makes it likely that the server has a request whose answer never comes."""
    relay.set_link((0, 4))
    relay.clear()
    worker = Background(work)
    wait_until(lambda: worker.done() or relay.counts().requests >= count, 60, interval=0.001)
    mnt.process.kill()
    outcome = worker.exception()
    relay.set_link("direct")
    bury(mnt, relay)
    return outcome


@pytest.mark.parametrize("seed", seeds(4, 150))
def test_death_in_mid_upload(share, relay, mount, tmp_path, seed):
    script = Script(seed, share, tmp_path)
    mnt = mount("writeback")

    def work():
        script.run(mnt)
        mnt.ctl("sync", mnt, check=False)

    assert not kill_after_requests(mnt, relay, script.generator.randint(1, 200), work)
    script.check(mnt, script.done)


@pytest.mark.parametrize(
    "requests", [pytest.param(n, marks=[pytest.mark.full] * (n % 4 != 3)) for n in range(1, 15)]
)
def test_death_in_a_direct_rename_never_costs_the_target(share, relay, mount, requests):
    share.write("source", b"new")
    share.write("target", b"old")
    mnt = mount()
    before = snapshot(mnt)
    failed = kill_after_requests(
        mnt, relay, requests, lambda: (mnt / "source").rename(mnt / "target")
    )
    mnt.start().ctl("sync", mnt)
    after = snapshot(share)
    assert after == {"target": b"new"} or (failed and after == before)
    assert_everywhere(mnt, after)


def test_a_file_unlinked_while_open_is_removed_after_a_crash(share, mount):
    share.write("file", b"data")
    mnt = mount()
    with contextlib.suppress(OSError), opened(mnt / "file"):
        (mnt / "file").unlink()
        mnt.kill()
    assert_everywhere(mnt.start(), {})
