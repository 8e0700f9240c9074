"""The Debian package in a clean root, through real boots; and a fresh clone."""

import contextlib
import json
import os

import pytest
from container import HAS_AUTOFS, Container
from machine import own_network

from rig import CTL, MB, PASSWORD, ROOT, USERNAME, run, system, wait_until

pytestmark = [pytest.mark.full, pytest.mark.plain]

WAYS = ("unit", "fstab", "automount", "media")
UNIT = "cifscache@unit.service"


def configure(container, share, port):
    """One mount for each of WAYS, of the folder of that name; "media" is the shipped example."""
    options = f"credentials=/etc/cifscache/media.cred,port={port},min_free=1M,timeout=6,writeback"
    unc = {way: f"{share.unc}/{way}" for way in WAYS}
    container.write("etc/cifscache/media.cred", f"username={USERNAME}\npassword={PASSWORD}\n")
    for name in ("unit", "fresh"):
        conf = f"SHARE={share.unc}/{name}\nMOUNTPOINT=/mnt/{name}\nOPTIONS={options}\n"
        container.write(f"etc/cifscache/{name}.conf", conf)
    on_demand = "noauto,x-systemd.automount" + ("" if HAS_AUTOFS else ",nofail")
    container.write(
        "etc/fstab",
        f"{unc['fstab']} /mnt/fstab fuse.cifscache {options},_netdev 0 0\n"
        f"{unc['automount']} /mnt/automount fuse.cifscache {options},_netdev,{on_demand}\n",
    )
    for unit in ("mnt-media.mount", "mnt-media.automount"):
        text = (container.root / "usr/share/doc/cifscache/examples" / unit).read_text()
        text = text.replace("//nas/media", unc["media"]).replace("_netdev", f"_netdev,{options}")
        container.write(f"etc/systemd/system/{unit}", text)
    container.enable(UNIT, "mnt-media.automount")


def states(container):
    reports = json.loads(container.run("cifscachectl", "status", "--json").stdout)
    return {os.path.basename(report["mount_point"]): report["state"] for report in reports}


def assert_readable(container, ways=WAYS):
    if not HAS_AUTOFS:
        # This kernel cannot notice the first use, so start what that would start.
        container.run("systemctl", "start", "mnt-automount.mount", "mnt-media.mount")
    for way in ways:
        assert "file" in container.run("ls", f"/mnt/{way}").stdout
        assert container.run("cat", f"/mnt/{way}/file").stdout == way


def survive_kills(container):
    first = container.show(UNIT, "MainPID")
    container.run("sh", "-c", f"kill -KILL {first}")
    wait_until(lambda: "unit" not in container.run("findmnt", "-l").stdout, what="it is cleared")
    wait_until(lambda: container.show(UNIT, "ActiveState") == "active", 30, interval=0.2)
    assert container.show(UNIT, "MainPID") != first

    assert_readable(container)


def outlive_daemons(container):
    """Each command runs while a shell holds the file open, and then reads it."""
    guardian = container.show(UNIT, "MainPID")
    for way, command in [
        ("unit", "kill -KILL {pid}"),
        ("fstab", "kill -KILL {pid}"),
        ("unit", f"systemctl reload {UNIT}"),
        ("fstab", "mount -o remount /mnt/fstab"),
        ("unit", "/var/lib/dpkg/info/cifscache.postinst configure 0.2.0"),
    ]:
        status = ["cifscachectl", "status", "--json", f"/mnt/{way}"]
        before = json.loads(container.run(*status).stdout)
        script = f"exec 3</mnt/{way}/file; {command.format(**before)} >&2 && cat <&3"
        assert container.run("sh", "-c", script).stdout == way
        wait_until(
            lambda s=status, b=before: b["pid"] != json.loads(container.run(*s).stdout)["pid"]
        )
        assert json.loads(container.run(*status).stdout)["restarts"] == before["restarts"] + 1
    assert container.show(UNIT, "MainPID") == guardian


def give_up_on_a_refused_login(container):
    container.write("etc/cifscache/wrong.cred", f"username={USERNAME}\npassword=wrong\n")
    conf = (container.root / "etc/cifscache/fresh.conf").read_text()
    container.write("etc/cifscache/wrong.conf", conf.replace("media.cred", "wrong.cred"))
    assert container.run("systemctl", "start", "cifscache@wrong", check=False).returncode
    assert container.show("cifscache@wrong", "SubState") == "failed"
    assert "login refused" in container.show("cifscache@wrong", "StatusText")


def ask_systemd_for_the_password(container, share, port):
    unit = f"[Mount]\nWhat={share.unc}/fresh\nWhere=/mnt/asked\nType=fuse.cifscache\n"
    unit += f"Options=user={USERNAME},port={port},cache_dir=/var/tmp,state_dir=/srv,_netdev\n"
    container.write("etc/systemd/system/mnt-asked.mount", unit)
    container.run("systemctl", "start", "--no-block", "mnt-asked.mount")
    question = ["sh", "-c", "sed -n 's/^Socket=//p' /run/systemd/ask-password/ask.*"]
    socket = wait_until(lambda: container.run(*question, check=False).stdout.strip(), interval=0.2)
    container.run("/lib/systemd/systemd-reply-password", "1", socket, input=PASSWORD)
    container.run("systemctl", "start", "mnt-asked.mount")
    assert container.run("cat", "/mnt/asked/file").stdout == "fresh"
    container.run("systemctl", "stop", "mnt-asked.mount")


def run_the_user_unit(container):
    conf = (container.root / "etc/cifscache/fresh.conf").read_text()
    container.run("useradd", "--create-home", "someone")
    container.write(
        "home/someone/.config/cifscache/own.conf", conf.replace("/mnt", "/home/someone")
    )
    # The machine's own /dev/fuse may be closed to users.
    container.run("sh", "-c", "mknod -m 666 /dev/fuse2 c 10 229 && mount -B /dev/fuse2 /dev/fuse")
    container.run("systemctl", "start", "user@1000")
    as_user = ["setpriv", "--reuid=1000", "--regid=1000", "--clear-groups"]
    as_user += ["env", "XDG_RUNTIME_DIR=/run/user/1000"]
    container.run(*as_user, "systemctl", "--user", "start", "cifscache@own")
    assert container.run(*as_user, "cat", "/home/someone/fresh/file").stdout == "fresh"
    container.run(*as_user, "systemctl", "--user", "stop", "cifscache@own")
    assert "someone" not in container.run("findmnt", "-l").stdout


def boot_with_the_server_up(container, share, relay):
    with container.booted():
        assert states(container) == {"unit": "online", "fstab": "online"}
        assert_readable(container)
        assert container.show(UNIT, "StatusText").startswith("Online")
        assert "ordering cycle" not in container.run("journalctl", "-b").stdout
        survive_kills(container)
        outlive_daemons(container)
        give_up_on_a_refused_login(container)
        ask_systemd_for_the_password(container, share, relay.port)
        run_the_user_unit(container)
        # A killed daemon loses what it was about to cache, and the next boot is offline.
        container.run("cifscachectl", "refresh", "/mnt/unit", "/mnt/fstab")
        assert_readable(container)

        # The unit's upload is the smallest, or it would keep the network up for the others.
        relay.set_link((16, 1))
        sizes = dict.fromkeys(WAYS, 4 * MB) | {"unit": MB}
        for way, size in sizes.items():
            container.run("sh", "-c", f"head -c {size} /dev/urandom >/mnt/{way}/last")
        digests = container.run("sh", "-c", "cd /mnt && md5sum */last").stdout
        assert relay.counts().written_bytes < 6 * MB
    assert run("md5sum", "--check", input=digests, cwd=share).stdout.count("OK") == len(WAYS)
    relay.set_link("direct")


def boot_with_the_server_late(container, relay):
    container.enable("cifscache@fresh")
    relay.refuse()
    with container.booted():
        assert_readable(container)
        assert states(container) == dict.fromkeys(WAYS, "offline")
        relay.resume()
        online = dict.fromkeys([*WAYS, "fresh"], "online")
        wait_until(lambda: states(container) == online, 60, "all go online", 0.5)
        assert_readable(container, ["fresh"])


def boot_with_the_server_down(container, share, relay):
    relay.silence()
    with container.booted():
        assert_readable(container)
        container.run("sh", "-c", "echo offline >/mnt/fstab/note")
    relay.resume()
    assert not (share / "fstab/note").exists()
    with container.booted():
        container.run("cifscachectl", "sync")
        assert (share / "fstab/note").read_text() == "offline\n"
        container.run("apt-get", "purge", "-y", "cifscache")


def test_the_package_passes_lintian_and_works_through_boots(tmp_path, make_server, make_relay):
    package = run(ROOT / "contrib/build-deb", tmp_path, timeout=900).stdout.strip()
    run("lintian", "--fail-on=error,warning", package, timeout=300)
    container = Container(tmp_path / "root", package)

    with own_network():
        server = make_server()
        share = server.add_share(tmp_path / "share")
        for name in (*WAYS, "fresh"):
            share.write(f"{name}/file", name)
        relay = make_relay(server)
        configure(container, share, relay.port)
        boot_with_the_server_up(container, share, relay)
        boot_with_the_server_late(container, relay)
        boot_with_the_server_down(container, share, relay)


def test_a_fresh_clone_builds_and_mounts(tmp_path, share, relay):
    data = share.write("file", MB)
    clone, point = tmp_path / "clone", tmp_path / "mnt"
    run("git", "-c", "safe.directory=*", "clone", "--depth=1", f"file://{ROOT}", clone)
    options = f"user={USERNAME},port={relay.port},cache_dir={tmp_path}/c,state_dir={tmp_path}/s"
    environment = os.environ | {"PASSWD": PASSWORD}
    run(clone / "contrib/quickstart", share.unc, point, options, env=environment, timeout=900)
    pid = json.loads(run(CTL, "status", "--json", point).stdout)["pid"]
    try:
        assert (point / "file").read_bytes() == data
        assert os.readlink(f"/proc/{pid}/exe").startswith(str(clone))
    finally:
        with contextlib.suppress(AssertionError):
            run("umount", point)
        wait_until(lambda: not system.is_running(pid))
