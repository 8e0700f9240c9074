"""A Samba whose functions the worker cannot override is refused before anything is sent."""

import shutil

import pytest

from rig import MOUNT, MountError, run
from rig.paths import WORKER

BUILDS = {
    "old": 'const char *smbc_version(void) { return "4.9.5-Debian"; }',
    "merged": "void smbc_new_context(void) {} void cli_unlink(void) {}",
}


@pytest.mark.plain  # a sanitizer's runtime must be the first library
@pytest.mark.parametrize("build", BUILDS)
def test_an_unsuitable_samba_is_named(relay, mount, tmp_path, monkeypatch, build):
    library = tmp_path / "samba.so"
    run("gcc", "-shared", "-fPIC", "-o", library, "-xc", "-", input=BUILDS[build])
    for folder in ("cmd", "worker"):
        (tmp_path / folder).mkdir()
    worker = tmp_path / "worker" / WORKER.name
    worker.write_text(f"#!/bin/sh\nLD_PRELOAD={library} exec {WORKER}\n")
    worker.chmod(0o755)
    monkeypatch.setattr("rig.mount.MOUNT", shutil.copy(MOUNT, tmp_path / "cmd"))

    with pytest.raises(MountError) as failure:
        mount("seal")
    assert failure.value.returncode == 32
    assert "cannot use this build of libsmbclient" in failure.value.log
    assert {"old": "4.9.5", "merged": "cli_unlink"}[build] in failure.value.log
    assert relay.counts().total_connections == 0
