"""Seeded runs of model.py, with every kind of upset in each, in random order.

CIFSCACHE_MODEL_SEED is the first seed, CIFSCACHE_MODEL_RUNS the number of seeds, and
CIFSCACHE_MODEL_STEPS the number of operations in a run. Each seed runs in both modes: once
with rival clients, and once with hard links, extended attributes and holes.
"""

import collections
import contextlib
import os
import shutil
import time

import pytest
from crashes import crash_the_server
from model import BURST, EXTRAS, FILES_WANTED, MIXED, NOISE, Model
from outages import LONG, SHORT, take_down
from rivals import Contest, MountClient, SmbClient
from writing import both_modes, go_offline, go_online, uploaded

from rig import KB, wait_until
from rig.habits import habits_of_the_run

FIRST_SEED = int(os.environ.get("CIFSCACHE_MODEL_SEED", 1))
RUNS = int(os.environ.get("CIFSCACHE_MODEL_RUNS", 1))
STEPS = int(os.environ.get("CIFSCACHE_MODEL_STEPS", 2000))
FULL_STEPS = 10_000
STALENESS_BOUND = 30
BURST_STEPS = 40  # so that each upset finds changes on their way


def has_the_servers_mtime(mnt, path, step):
    ours, theirs = ((top / path).stat().st_mtime_ns for top in (mnt, mnt.share))
    return ours // step == theirs // step


class Run(Model):
    """`mounts` are two of one share, each with its relay. The second is idle, or is a rival."""

    def __init__(self, mounts, program, folder, seed):
        (self.mnt, self.relay), self.second = mounts
        super().__init__(self.mnt, program, folder, seed)
        self.writeback = "writeback" in self.mnt.options
        self.conflicts = collections.Counter()  # the rightful ones, by the daemon's process
        self.outcomes = collections.Counter()

    def expect(self, top, seconds=0, also=()):
        deadline = time.monotonic() + seconds
        while differences := list(self.differences(top, also)):
            assert time.monotonic() < deadline, f"in {top}: {differences}"
            time.sleep(0.1)

    def come_online(self):
        if self.offline:
            go_online(self.mnt, self.relay)
        self.offline = False

    def check_server(self):
        self.come_online()
        self.on_every_handle("close")
        server = uploaded(self.mnt)
        # What a killed daemon left behind goes when its folder is next listed.
        wait_until(lambda: not any(server.rglob("*.cifscache-*")) or self.look_afresh())
        self.expect(server)
        status = self.mnt.status()
        assert status["counters"]["conflicts"] == self.conflicts[self.mnt.process], status[
            "problems"
        ]
        assert status["refused"] == 0, status["problems"]

    def adopt(self, *paths):
        """Gives the model what the server has under these names."""
        for path in paths:
            (self.model.top / path).unlink(missing_ok=True)
            if (self.mnt.share / path).exists():
                shutil.copyfile(self.mnt.share / path, self.model.top / path)
        self.list_paths()

    def catch_up(self, mnt):
        """Waits until a mount shows the server's tree, so that its next edit is no conflict."""
        self.expect(mnt, STALENESS_BOUND + 10)
        step = self.relay.time_step_ns
        wait_until(
            lambda: all(has_the_servers_mtime(mnt, path, step) for path in self.files),
            STALENESS_BOUND + 10,
            f"{mnt} has the server's mtimes",
            interval=0.05,
        )

    def choose_rival(self):
        if self.random.random() < 0.4:
            self.history.append("by smbclient")
            return SmbClient(self.mnt.share)
        self.history.append("by the second mount")
        second, _ = self.second
        second.ctl("refresh", second)
        return MountClient(second)

    def contend(self):
        self.check_server()
        contest = Contest(self)
        outcome = contest.play()
        self.outcomes[outcome] += 1
        self.conflicts[self.mnt.process] += outcome == "conflict"
        self.expect(self.mnt.share)
        # To wait for the watch takes longer, but shows whether the cache has kept wrong bytes.
        if self.random.random() < 0.5 or contest.may_go_unseen():
            self.mnt.ctl("refresh", self.mnt)
        self.catch_up(self.mnt)
        while len(self.files) > 2 * FILES_WANTED:
            self.do("unlink", self.random.choice(self.files))

    def crash_the_server(self):
        self.check_server()
        self.outcomes.update(f"loss {outcome}" for outcome in crash_the_server(self))
        self.check_server()

    def change_mounts(self):
        """The second mount goes on, with whatever its cache has kept of earlier times."""
        self.check_server()
        # The idle handles of one mount would make the other's renames and removals fail.
        wait_until(lambda: not self.mnt.share.holds_open(), interval=0.05)
        (self.mnt, self.relay), self.second = self.second, (self.mnt, self.relay)
        self.mount.top = self.mnt.path
        if not self.writeback:
            self.mnt.remount()  # sooner than `actimeo`, since Samba does not report short writes
        self.catch_up(self.mnt)

    def change_as_another_client(self):
        self.check_server()
        path = self.random.choice(self.files) if self.files else "./a.new"
        fresh = f"{self.random.choice(self.folders)}/other{self.steps}"
        local = self.model.top / path
        kind = self.random.choice(
            ["rewrite", "replace", "del", "rename"] if self.files else ["put"]
        )
        if kind == "del":
            command = f'del "{path}"'
            local.unlink()
        elif kind == "rename":
            path = self.random.choice(self.files + self.folders[1:])
            fresh = f"./other{self.steps}"
            command = f'rename "{path}" "{fresh}"'
            self.model.rename(path, fresh)
        else:
            size = local.stat().st_size if kind == "rewrite" else self.size()
            # Where times are coarse, an edit of the same size can keep the version.
            if habits_of_the_run().has_coarse_times and local.exists():
                size += size == local.stat().st_size
            local.write_bytes(NOISE[self.random.randrange(100 * KB) :][:size])
            command = f'put "{local}" "{path}"'
        self.history.append(command)
        # The mount's idle handles are in the way for a moment.
        wait_until(lambda: "NT_STATUS" not in self.mnt.share.client(command, check=False))
        self.list_paths()
        self.expect(self.mnt, STALENESS_BOUND + 10, also=[path, fresh])
        # The writer's close moves the mtime once more. To replace the file before the mount has
        # heard of that is rightly a conflict.
        self.catch_up(self.mnt)

    def before_an_outage(self):
        """Without `writeback`, it is undefined how much of an unfinished write arrives."""
        self.come_online()
        if not self.writeback:
            self.check_server()

    def burst(self):
        for _ in range(BURST_STEPS):
            self.step(BURST)

    def lose_the_server(self):
        """Only this daemon has a short timeout, which a busy machine could exceed."""
        usual = self.mnt.options
        self.mnt.options = [SHORT if option == LONG else option for option in usual]
        self.remount()
        self.mnt.options = usual
        self.burst()
        self.before_an_outage()
        go_offline(self.mnt, self.relay)
        self.offline = True

    def mount_without_the_server(self):
        self.before_an_outage()
        self.on_every_handle("close")
        self.mnt.unmount()
        take_down(self.relay)
        self.mnt.start()
        self.offline = True

    def break_a_connection(self):
        self.come_online()
        self.exclusive = 0  # if its answer is lost, nobody can say who made the file
        self.relay.clear()
        self.relay.cut_after(self.random.randint(1, 20 * KB), self.random.choice(["up", "down"]))
        self.burst()
        wait_until(lambda: self.look_afresh() or self.relay.counts().cuts)
        self.exclusive = os.O_EXCL

    def look_afresh(self):
        self.mnt.ctl("refresh", self.mnt)
        self.expect(self.mnt)

    def reset_all_connections(self):
        self.come_online()
        self.relay.reset()

    def evict(self):
        self.mnt.ctl("evict", self.mnt, check=not self.offline)
        self.mnt.drop_kernel_caches()

    def kill(self):
        self.on_every_handle("fsync")
        self.mnt.kill(detach=False)
        self.abandon_handles()
        self.mnt.start()

    def remount(self):
        self.come_online()
        self.on_every_handle("close")
        self.mnt.remount()

    def lose_the_cache(self):
        self.come_online()
        self.on_every_handle("fsync")
        self.mnt.kill()
        self.abandon_handles()
        self.mnt.delete_cache()
        self.mnt.start()

    def run(self, steps):
        upsets = [
            self.evict,
            *(self.lose_the_server, self.mount_without_the_server, self.remount),
            *(self.break_a_connection, self.reset_all_connections),
            *(self.kill, self.kill, self.lose_the_cache),
        ]
        for upset, interval in [
            (self.change_as_another_client, steps // 2),
            (self.contend, 125),
            (self.change_mounts, 2000),
            (self.crash_the_server, 2000),
        ]:
            # The rivals take each name for a file of its own.
            upsets += [] if self.extras else [upset] * max(steps // interval, 1)
        self.random.shuffle(upsets)
        for number, upset in enumerate([*upsets, self.check_server], 1):
            while (left := steps * number // (len(upsets) + 1) - self.steps) > 0:
                self.step(MIXED if left > BURST_STEPS else BURST)
            self.history.append(upset.__name__)
            upset()
            for look in list(self.looks()):
                self.do(*look)
        self.expect(self.mnt)


def sized(seed, steps, *marks):
    marks = [pytest.mark.time_limit(120 + steps // 20), *marks]
    return pytest.param(seed, steps, marks=marks, id=f"seed{seed}-{steps}")


@both_modes
@pytest.mark.concurrent
@pytest.mark.private_server
@pytest.mark.parametrize("calls", ["rivals", pytest.param("extras", marks=pytest.mark.smb2)])
@pytest.mark.parametrize(
    ("seed", "steps"),
    [
        *(sized(seed, STEPS) for seed in range(FIRST_SEED, FIRST_SEED + RUNS)),
        sized(FIRST_SEED + RUNS, FULL_STEPS, pytest.mark.full),
    ],
)
def test_the_mount_behaves_as_a_local_folder(
    server, make_relay, mount, program, tmp_path, mode, calls, seed, steps
):
    (tmp_path / "model").mkdir()
    relays = [make_relay(server) for _ in range(2)]
    mounts = [(mount(mode, LONG, "cache_size=16M", relay=relay), relay) for relay in relays]
    run = Run(mounts, program, tmp_path / "model", seed)
    run.extras = EXTRAS if calls == "extras" else {}
    with contextlib.ExitStack() as stack:
        stack.callback(run.abandon_handles)
        for relay in relays:
            stack.callback(relay.resume)
        stack.callback(lambda: print(f"outcomes: {dict(run.outcomes)}"))
        stack.callback(lambda: print(*run.history, sep="\n"))
        stack.callback(lambda: print(f"CIFSCACHE_MODEL_SEED={seed}, step {run.steps} of {steps}"))
        run.run(steps)
