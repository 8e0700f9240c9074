"""A throwaway Samba, a simulated link to it, and real mounts: what tests and benchmarks run on.

It needs root. CIFSCACHE_BUILD names the build directory; the default is build/ in the checkout.
"""

from .client import Client
from .data import KB, MB, make_tree, random_bytes, read_tree, write_file
from .mount import Mount, MountError
from .paths import BUILD, CTL, MOUNT, ROOT, WORKER
from .program import Program
from .relay import ABOUT_FILES, ALWAYS, FAT_STEP, LINKS, Counts, Link, Relay
from .server import PASSWORD, USERNAME, Server, Share
from .system import Background, OrdinaryUser, run, wait_until

__all__ = [
    "ABOUT_FILES",
    "ALWAYS",
    "BUILD",
    "CTL",
    "FAT_STEP",
    "KB",
    "LINKS",
    "MB",
    "MOUNT",
    "PASSWORD",
    "ROOT",
    "USERNAME",
    "WORKER",
    "Background",
    "Client",
    "Counts",
    "Link",
    "Mount",
    "MountError",
    "OrdinaryUser",
    "Program",
    "Relay",
    "Server",
    "Share",
    "make_tree",
    "random_bytes",
    "read_tree",
    "run",
    "wait_until",
    "write_file",
]
