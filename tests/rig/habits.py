"""Named sets of habits, with which Samba and the relay imitate other servers."""

import os
from collections.abc import Callable
from typing import NamedTuple

from .relay import FAT_STEP


class Habits(NamedTuple):
    teach: Callable  # takes a Relay
    conf: tuple = ()  # lines for [global]
    time_step_ns: int = 100
    repeats_requests: bool = False  # at random, so that no count of them holds

    @property
    def has_coarse_times(self):
        return self.time_step_ns >= 10**9


def _windows(relay):
    """Samba itself refuses to replace a file that is open, as Windows does."""
    relay.lag_listings()
    relay.stop_compounds(one_in=8)
    relay.send_interim_replies(one_in=3)


def _desktop(relay):
    relay.limit_sessions(20)


def _cluster(relay):
    relay.fail_over(every=60, ms=50)


def _nas(relay):
    relay.round_times(FAT_STEP)
    relay.refuse_watch()


# The relay cannot lower these: SMB 3.1.1 notices an edited NEGOTIATE.
_SMALL_LIMITS = (
    "smb2 max credits = 32",
    *(f"smb2 max {kind} = 65536" for kind in ("read", "write", "trans")),
)

NO_HABITS = Habits(lambda relay: None)
HABIT_SETS = {
    "windows": Habits(_windows, repeats_requests=True),
    "desktop": Habits(_desktop),
    "cluster": Habits(_cluster, repeats_requests=True),
    "nas": Habits(_nas, _SMALL_LIMITS, FAT_STEP),
}


def habits_of_the_run():
    return HABIT_SETS.get(os.environ.get("CIFSCACHE_HABITS"), NO_HABITS)
