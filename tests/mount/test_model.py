"""Seeded runs of model.py, with every kind of upset once in each, in random order.

CIFSCACHE_MODEL_SEED is the first seed, CIFSCACHE_MODEL_RUNS the number of seeds, and
CIFSCACHE_MODEL_STEPS the number of operations in a run.
"""

import contextlib
import os
import time

import pytest
from model import BURST, MIXED, NOISE, Model
from outages import LONG, SHORT, take_down
from writing import both_modes, go_offline, go_online, uploaded

from rig import KB, wait_until

FIRST_SEED = int(os.environ.get("CIFSCACHE_MODEL_SEED", 1))
RUNS = int(os.environ.get("CIFSCACHE_MODEL_RUNS", 1))
STEPS = int(os.environ.get("CIFSCACHE_MODEL_STEPS", 2000))
STALENESS_BOUND = 30
BURST_STEPS = 40  # so that each upset finds changes on their way


class Run(Model):
    def __init__(self, mnt, relay, folder, seed):
        super().__init__(mnt, folder, seed)
        self.mnt = mnt
        self.relay = relay
        self.writeback = "writeback" in mnt.options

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
        wait_until(lambda: not any(server.rglob(".cifscache-*")) or self.look_afresh())
        self.expect(server)
        status = self.mnt.status()
        assert (status["conflicts"], status["refused"]) == (0, 0), status["problems"]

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
            local.write_bytes(NOISE[self.random.randrange(100 * KB) :][:size])
            command = f'put "{local}" "{path}"'
        self.history.append(command)
        # The mount's idle handles are in the way for a moment.
        wait_until(lambda: "NT_STATUS" not in self.mnt.share.client(command, check=False))
        self.survey()
        self.expect(self.mnt, STALENESS_BOUND + 10, also=[path, fresh])
        # The writer's close moves the mtime once more. To replace the file before the mount has
        # heard of that is rightly a conflict.
        if kind not in ("del", "rename"):
            wait_until(lambda: self.has_the_servers_mtime(path), STALENESS_BOUND + 10)

    def has_the_servers_mtime(self, path):
        ours, theirs = ((top / path).stat().st_mtime_ns for top in (self.mnt, self.mnt.share))
        return ours // 100 == theirs // 100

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
            *(self.change_as_another_client, self.change_as_another_client, self.evict),
            *(self.lose_the_server, self.mount_without_the_server, self.remount),
            *(self.break_a_connection, self.reset_all_connections),
            *(self.kill, self.kill, self.lose_the_cache),
        ]
        self.random.shuffle(upsets)
        for number, upset in enumerate([*upsets, self.check_server], 1):
            while (left := steps * number // (len(upsets) + 1) - self.steps) > 0:
                self.step(MIXED if left > BURST_STEPS else BURST)
            self.history.append(upset.__name__)
            upset()
            for look in list(self.looks()):
                self.do(*look)
        self.expect(self.mnt)


@both_modes
@pytest.mark.concurrent
@pytest.mark.time_limit(120 + STEPS // 20)
@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + RUNS))
def test_the_mount_behaves_as_a_local_folder(relay, mount, tmp_path, mode, seed):
    (tmp_path / "model").mkdir()
    run = Run(mount(mode, LONG, "cache_size=16M"), relay, tmp_path / "model", seed)
    with contextlib.ExitStack() as stack:
        stack.callback(run.abandon_handles)
        stack.callback(lambda: print(*run.history, sep="\n"))
        stack.callback(lambda: print(f"CIFSCACHE_MODEL_SEED={seed}, step {run.steps} of {STEPS}"))
        run.run(STEPS)
