"""cifscache-mount as people run it: its failures, its logins, and as a helper of mount(8)."""

import contextlib
import os
import re
import signal
from pathlib import Path

import pytest
from machine import Machine, Terminal, own_network

from rig import CTL, MB, MOUNT, PASSWORD, USERNAME, MountError, run, system, wait_until


@pytest.fixture
def machine(ordinary_user, share, relay, tmp_path):
    share.write("file", "content")
    with contextlib.closing(Machine(ordinary_user, share, relay.port, tmp_path / "m")) as machine:
        yield machine


@pytest.fixture
def private_network():
    with own_network():
        yield


def assert_mounted(machine, point, name="file"):
    assert machine.run("cat", point / name).stdout == "content"
    return machine.status(point)


def unmount(machine, point):
    pid = assert_mounted(machine, point)["pid"]
    machine.run("umount", point)
    wait_until(lambda: not system.is_running(pid), what="the daemon ends")


def refusal(mnt):
    with pytest.raises(MountError) as failure:
        mnt.start()
    assert not mnt.is_mounted()
    return failure.value.returncode, failure.value.log


def test_a_successor_keeps_an_owner_whose_name_is_no_longer_known(machine):
    for name, line in (("passwd", "visitor:x:4321:4322::/:"), ("group", "visitors:x:4322:")):
        (machine.folder / name).write_text(Path("/etc", name).read_text() + line + "\n")
        machine.run("mount", "--no-mtab", "--bind", machine.folder / name, f"/etc/{name}")
    point = machine.point()
    options = machine.options("uid=visitor", "gid=visitors")
    machine.run(MOUNT, machine.share.unc, point, "-o", options)
    machine.run("umount", "--lazy", "--no-mtab", "/etc/passwd", "/etc/group")
    machine.run(CTL, "restart", point)
    machine.share.write("new", "")
    machine.run(CTL, "refresh", point)
    assert machine.run("stat", "-c", "%u:%g", point / "new").stdout == "4321:4322\n"
    unmount(machine, point)


def test_each_failure_to_mount_names_its_cause(share, relay, mount, tmp_path):
    def fails(code, cause, *options, **keywords):
        outcome = refusal(mount(*options, start=False, **keywords))
        assert outcome[0] == code and re.search(cause, outcome[1], re.IGNORECASE), outcome

    share.write("file", "content")
    fails(1, "did you mean 'writeback'", "wirteback")
    fails(1, "multiuser is not supported", "multiuser")
    fails(1, "names no share", source="//127.0.0.1")
    fails(1, "no password for someone", "user=someone", env={"PATH": "/no/systemd/to/ask"})
    fails(2, "credentials file .*No such file", f"credentials={tmp_path}/missing")
    fails(32, "login refused.*quotes", f'user={USERNAME},pass="{PASSWORD}"')
    fails(32, "no Kerberos ticket", "sec=krb5", env={"KRB5CCNAME": f"FILE:{tmp_path}/missing"})
    fails(32, "no such share", source="//127.0.0.1/missing")
    fails(32, "no such folder", source=f"{share.unc}/missing")
    fails(32, "folder", source=f"{share.unc}/file")
    with own_network():
        fails(32, "unknown host", "timeout=1", source="//x.invalid/s")
    fails(32, "unreachable", "timeout=1", wrapper=["unshare", "--net"])  # not even loopback
    no_fuse = 'mount -t tmpfs none /dev && mknod -m 666 /dev/null c 1 3 && exec "$@"'
    fails(32, "FUSE", wrapper=["unshare", "--mount", "sh", "-c", no_fuse, "sh"])
    first = mount()
    fails(32, "in use", f"cache_dir={first.cache_dir},state_dir={first.state_dir}")
    first.unmount()
    relay.refuse()
    fails(32, "unreachable", "timeout=1")


@pytest.mark.parametrize(
    "arguments",
    [[], ["//a/b"], ["//a/b", "/mnt", "ro"], ["--password=SECRET"], ["//a/b", "/mnt", "-o"]],
)
def test_a_wrong_command_line_shows_the_usage(arguments):
    result = run(MOUNT, *arguments, check=False)
    assert result.returncode == 1
    assert "Usage:" in result.stderr and "SECRET" not in result.stderr


@pytest.mark.smoke
def test_in_the_background_it_returns_once_the_mount_answers(machine, share):
    point = machine.point("with space")
    unc = share.unc.replace("/", "\\")
    result = machine.run(MOUNT, "-o", "ro", unc, f"{point}/", "-o", machine.options())
    assert result.stdout == ""
    status = assert_mounted(machine, point)
    entry = machine.mounts()[point]
    assert (entry["source"], entry["fstype"]) == (share.unc, "fuse.cifscache")
    wanted = {"ro", "nosuid", "nodev", "allow_other", "default_permissions"}
    assert wanted <= set(entry["options"].split(","))
    assert status["cache"]["folder"].startswith("/var/cache/cifscache/")
    assert status["journal"]["folder"].startswith("/var/lib/cifscache/")
    assert os.readlink(f"/proc/{status['pid']}/cwd") == "/"
    assert os.getsid(status["pid"]) == status["pid"]

    family = [status["pid"], *system.descendants(status["pid"])]
    os.kill(status["pid"], signal.SIGTERM)
    wait_until(lambda: not any(map(system.is_running, family)), what="all its processes end")
    assert not machine.mounts()


def test_in_the_background_a_failure_reaches_the_caller(machine, share):
    missing = f"{share.unc}-missing"
    result = machine.run(MOUNT, missing, machine.point(), "-o", machine.options(), check=False)
    assert result.returncode == 32 and "no such share" in result.stderr
    result = machine.run(MOUNT, share.unc, "/var/cache", "-o", machine.options(), check=False)
    assert result.returncode == 1 and "would cover" in result.stderr
    nowhere = machine.folder / "nowhere"
    result = machine.run(MOUNT, share.unc, nowhere, "-o", machine.options(), check=False)
    assert result.returncode == 32 and str(nowhere) in result.stderr
    assert not machine.mounts()


def test_until_it_has_mounted_the_daemon_belongs_to_its_caller(machine, share, relay):
    """An automounter needs it in its process group, and Ctrl-C must leave no mount behind."""
    relay.silence()
    command = [MOUNT, share.unc, machine.point(), "-o", machine.options()]
    with Terminal("nsenter", f"--target={machine.user.pid}", "--mount", *command) as terminal:
        wait_until(lambda: relay.counts().connections)
        daemon = system.descendants(terminal.process.pid)[0]
        assert os.getpgid(daemon) == terminal.process.pid
        terminal.type("\x03")
        assert terminal.wait() == -signal.SIGINT
    relay.resume()
    wait_until(lambda: not system.is_running(daemon))
    assert not machine.mounts()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_signal_unmounts_cleanly(mount, number):
    mnt = mount()
    mnt.process.send_signal(number)
    assert mnt.wait_exit() == 0
    assert not mnt.is_mounted()


def test_a_new_mount_follows_an_unmount_at_once(machine, share):
    for _ in range(3):
        machine.run(MOUNT, share.unc, machine.point(), "-o", machine.options())
        assert_mounted(machine, machine.point())
        machine.run("umount", machine.point())


def test_an_ordinary_user_mounts_with_folders_of_their_own(machine, share):
    user = machine.user
    point = user.home / "mnt"
    user.run("mkdir", point)
    user.run(user.program(MOUNT), share.unc, point, "-o", machine.options())
    assert user.run("cat", point / "file").stdout == "content"
    assert user.run("stat", "-c%u", point / "file").stdout == f"{user.uid}\n"
    assert "online" in user.run(user.program(CTL), "status", point).stdout
    status = machine.status(point)
    assert status["cache"]["folder"].startswith(f"{user.home}/.cache/cifscache/")
    assert status["journal"]["folder"].startswith(f"{user.home}/.local/state/cifscache/")
    user.run("fusermount3", "-u", point)


@pytest.mark.private_server
def test_a_password_saved_on_windows_works_and_shows_nowhere(server, share, mount, tmp_path):
    password = 'Zq7,Xw8 %#"=Ä,Yv9'
    server.set_password(password)
    share.write("file", "content")
    login = tmp_path / "windows.txt"
    login.write_bytes(f"\ufeffUserName={USERNAME}\r\nPassword={password}\r\n".encode())
    assert_keeps_secret(mount(f"credentials={login},loglevel=debug"), "Xw8")


@pytest.mark.parametrize(
    ("options", "env"),
    [
        (f"user=WORKGROUP\\{USERNAME},password={PASSWORD},ro", {}),
        (f"user={USERNAME}", {"PASSWD": PASSWORD}),
        ("user", {"USER": f"{USERNAME}%{PASSWORD}"}),
    ],
    ids=["option", "PASSWD", "USER"],
)
def test_a_password_given_otherwise_is_erased(share, mount, options, env):
    share.write("file", "content")
    assert_keeps_secret(mount(options, "loglevel=debug", env=env), PASSWORD)


def assert_keeps_secret(mnt, secret):
    assert (mnt / "file").read_text() == "content"
    seen = [mnt.log(), mnt.ctl("status", "--json", mnt).stdout, mnt.ctl("metrics", mnt).stdout]
    for pid in [mnt.pid, *mnt.children()]:
        for name in ("cmdline", "environ", "mountinfo"):
            with contextlib.suppress(OSError):
                seen.append(Path(f"/proc/{pid}/{name}").read_text(errors="replace"))
    assert not [text for text in seen if secret in text]


def test_the_password_comes_from_a_file_a_descriptor_or_a_prompt(machine, share):
    point = machine.point()
    command = [MOUNT, share.unc, point, "-o", f"user={USERNAME},{machine.places}"]
    (machine.folder / "password").write_text(f"{PASSWORD}\n")
    machine.run("env", f"PASSWD_FILE={machine.folder}/password", *command)
    unmount(machine, point)
    machine.run("env", "PASSWD_FD=0", *command, input=PASSWORD)
    unmount(machine, point)
    with Terminal("nsenter", f"--target={machine.user.pid}", "--mount", *command) as terminal:
        terminal.expect(f"Password for {USERNAME}@{share.unc}:")
        terminal.type(f"{PASSWORD}\n")
        assert terminal.wait() == 0
        assert PASSWORD not in terminal.text()
    assert_mounted(machine, point)


LOGIN = f"username={USERNAME},password={PASSWORD}"
FSTAB_OPTIONS = [
    # For a NAS.
    "credentials={login},uid=1000,gid=1000,iocharset=utf8,file_mode=0664,dir_mode=0775",
    "guest,uid=nobody,gid=nogroup,iocharset=utf8,noperm",
    "defaults,nofail,credentials={login},vers=2.0,nounix,noserverino,nobrl",
    "auto,users,exec,cred={login},sec=ntlmssp,rsize=130048,wsize=57344,cache=loose,fsc",
    "ro,noatime,nodiratime,guest,vers=2.1,x-systemd.requires=network-online.target",
    f"user={USERNAME},pass={PASSWORD},workgroup=WORKGROUP,sec=ntlmv2,comment=systemd.automount",
    # For Windows.
    f"{LOGIN},vers=3.0,seal,rw,relatime,forceuid,forcegid,nocase,x-gvfs-show",
    "credentials={login},vers=3.1.1,cache=strict,soft,mapposix,echo_interval=60,actimeo=1",
    # For Azure Files.
    "nofail,credentials={login},dir_mode=0777,file_mode=0777,serverino,nosharesock,actimeo=30",
    f"vers=3.1.1,{LOGIN},mfsymlinks,multichannel,max_channels=4,closetimeo=5",
    # For Active Directory.
    f"username=WORKGROUP\\{USERNAME},password={PASSWORD},sec=ntlmsspi,vers=3,noacl,hard,intr",
    "credentials={login},dom=WORKGROUP,ip=127.0.0.1,vers=3.02,sign,x-systemd.mount-timeout=30",
]


@pytest.mark.private_server("map to guest = bad user", "guest ok = yes")
def test_mount_all_takes_fstab_lines_written_for_cifs(machine, share):
    lines, points = [], []
    for number, options in enumerate(FSTAB_OPTIONS):
        share.write(f"My Files/{number}/file", "content")
        points.append(machine.point(f"mnt {number}"))
        fields = [f"{share.unc}/My Files/{number}", str(points[-1]), "fuse.cifscache"]
        fields.append(f"{options.format(login=machine.login)},{machine.places},_netdev")
        lines.append("\t".join(field.replace(" ", "\\040") for field in fields) + " 0 0\n")
    machine.fstab.write_text("".join(lines))

    assert machine.run("mount", "-a").stderr == ""
    daemons = [assert_mounted(machine, point)["pid"] for point in points]
    modes = machine.run("stat", "-c%u:%g:%a", points[0], points[0] / "file").stdout
    assert modes.split() == ["1000:1000:775", "1000:1000:664"]
    assert "noexec" not in machine.mounts()[points[3]]["options"]

    assert machine.run("mount", "-a").stderr == ""
    assert [machine.status(point)["pid"] for point in points] == daemons
    machine.run("umount", "-a", "-t", "fuse.cifscache")
    assert not machine.mounts()


def test_the_helper_takes_the_flags_of_mount(machine, share):
    point = machine.point()
    command = ["mount", "-t", "cifscache", share.unc, point, "-o"]
    assert "/var/cache/cifscache" in machine.run(*command, machine.options(), "-fnv").stderr
    assert not machine.mounts()
    assert machine.run(*command, machine.options("qqq"), check=False).returncode == 1
    assert "qqq" in machine.run(*command, machine.options("qqq", "noexec"), "-s").stderr
    assert "noexec" in machine.mounts()[point]["options"]
    remount = machine.run("mount", "-o", "remount,ro", point, check=False)
    assert remount.returncode == 32 and "ro cannot change" in remount.stderr
    unmount(machine, point)

    namespace = f"/proc/{machine.user.pid}/ns/mnt"
    helper = machine.folder / "sbin/mount.cifscache"
    run(helper, share.unc, point, "-o", machine.options(), "-N", namespace)
    assert not system.fuse_mounts(point)
    assert_mounted(machine, point)


def test_an_fstab_line_without_netdev_gets_a_warning(machine, share):
    point = machine.point()
    machine.fstab.write_text(f"{share.unc} {point} fuse.cifscache {machine.options()} 0 0\n")
    assert "_netdev" in machine.run("mount", point).stderr

    pid = assert_mounted(machine, point)["pid"]
    guardian = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])
    os.kill(guardian, signal.SIGKILL)
    wait_until(lambda: not system.is_running(pid))
    assert "died" in machine.run(CTL, "status", point, check=False).stderr
    machine.run("mount", point)
    unmount(machine, point)
    assert not machine.mounts()


def test_a_command_that_waits_for_a_dying_daemon_says_that_it_died(mount):
    mnt = mount()
    device = mnt.path.stat().st_dev
    name = f"/{os.major(device)}:{os.minor(device)}/"

    def is_waiting():
        # State 02 is that of a connection which has not been accepted yet.
        sockets = map(str.split, Path("/proc/net/unix").read_text(errors="replace").splitlines())
        return any(name in fields[-1] and fields[5] == "02" for fields in sockets)

    daemon = mnt.daemon_pid
    os.kill(daemon, signal.SIGSTOP)
    wait_until(lambda: system.is_stopped(daemon))
    status = system.Background(lambda: mnt.ctl("status", mnt, check=False))
    wait_until(is_waiting)
    mnt.kill(detach=False)
    assert "died" in status.result().stderr


def test_a_user_mounts_what_fstab_allows(machine, share):
    user = machine.user
    point = user.home / "mnt"
    user.run("mkdir", point)
    options = machine.options("noauto,user,_netdev")
    machine.fstab.write_text(f"{share.unc} {point} fuse.cifscache {options} 0 0\n")
    user.run("mount", point)
    assert user.run("cat", point / "file").stdout == "content"
    machine.status(point)
    user.run("umount", point)
    assert not machine.mounts()


@pytest.mark.private_server
@pytest.mark.usefixtures("private_network")
def test_without_a_path_cifscachectl_covers_all_mounts(machine, share, relay):
    assert machine.status() == []
    assert "No cifscache mounts" in machine.run(CTL, "status").stdout
    points = [machine.point("a"), machine.point("b")]
    for point in points:
        share.write(f"{point.name}/file", "content")
        machine.run(MOUNT, f"{share.unc}/{point.name}", point, "-o", machine.options("writeback"))
    assert [status["mount_point"] for status in machine.status()] == list(map(str, points))
    assert machine.run(CTL, "top", "-n1", "-d0.1").stdout.count("Download") == 2
    assert machine.user.run(machine.user.program(CTL), "status", "--json").stdout == "[]\n"

    relay.stall("WRITE")
    for point in points:
        machine.run("sh", "-c", f"head -c {MB} /dev/zero >{point}/new")
    machine.run("umount", points[1])
    wait_until(lambda: machine.run(CTL, "status", check=False).stdout.count("unmounted") == 1)
    assert machine.status(points[1])["pending_uploads"] > 0
    with Terminal("nsenter", f"--target={machine.user.pid}", "--mount", CTL, "sync") as sync:
        sync.expect("files")
        relay.resume()
        assert sync.wait() == 0, sync.text()
    assert [(share / name).stat().st_size for name in ("a/new", "b/new")] == [MB, MB]


@pytest.mark.private_server
@pytest.mark.usefixtures("private_network")
@pytest.mark.parametrize("lazily", [False, True])
def test_sync_hears_from_a_daemon_that_ends_while_another_uploads(
    machine, share, server, relay, make_relay, lazily
):
    relays = {"slow": relay, "quick": make_relay(server)}
    for name, link in relays.items():
        share.write(f"{name}/file", "content")
        options = machine.options("writeback", f"port={link.port}")
        machine.run(MOUNT, f"{share.unc}/{name}", machine.point(name), "-o", options)
        link.stall("WRITE")
        machine.run("sh", "-c", f"head -c {MB} /dev/zero >{machine.point(name)}/new")
    quick = machine.point("quick")
    pid = machine.status(quick)["pid"]
    with contextlib.ExitStack() as user_of_quick:
        if lazily:
            user_of_quick.enter_context(open(f"/proc/{machine.user.pid}/root{quick}/file"))
        machine.run("umount", "--lazy", quick)
        with Terminal("nsenter", f"--target={machine.user.pid}", "--mount", CTL, "sync") as sync:
            sync.expect("files")
            relays["quick"].resume()
            user_of_quick.close()
            wait_until(lambda: not system.is_running(pid))
            relay.resume()
            assert sync.wait() == 0, sync.text()
            assert sync.text().count("the server has every change") == 2
