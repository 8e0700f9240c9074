"""Where the programs under test are."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("CIFSCACHE_BUILD", ROOT / "build")).resolve()
MOUNT = BUILD / "src/cmd/cifscache-mount"
CTL = BUILD / "src/cmd/cifscachectl"
WORKER = BUILD / "src/worker/cifscache-worker"
RELAY = BUILD / "tests/relay/relay"
