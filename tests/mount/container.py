"""A clean Debian root, and real boots of it under systemd-nspawn."""

import contextlib
import signal
import subprocess
from pathlib import Path

from rig import run, system, wait_until

HAS_AUTOFS = Path("/dev/autofs").exists()

# Stands for the network: what is ordered after network.target has it, and nothing else.
NETWORK_UNIT = """\
[Unit]
DefaultDependencies=no
Wants=network.target
Before=network.target network-online.target shutdown.target
Conflicts=shutdown.target
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=ip link set lo up
ExecStop=ip link set lo down
[Install]
WantedBy=sysinit.target
"""


class Container:
    """It shares the network of the thread that boots it, which must be one of the test's own."""

    def __init__(self, root, package):
        """Installs the package into a minimal system, from this machine's apt sources."""
        self.root = Path(root)
        self.console = self.root.with_name("console")
        self._nspawn = self._init = None
        apt = Path("/etc/apt")
        sources = [*apt.glob("sources.list"), *apt.glob("sources.list.d/*.list")]
        sources += apt.glob("sources.list.d/*.sources")
        run(
            *("mmdebstrap", "--variant=minbase"),
            "--include=systemd,systemd-sysv,libpam-systemd,dbus,iproute2",
            f"--customize-hook=upload {package} /tmp/cifscache.deb",
            '--customize-hook=chroot "$1" apt-get install -y /tmp/cifscache.deb',
            *("", self.root, *sources),
            timeout=900,
        )
        self.write("etc/systemd/system/loopback.service", NETWORK_UNIT)
        self.enable("loopback.service")

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)

    def enable(self, *units):
        run("chroot", self.root, "systemctl", "enable", *units)

    def run(self, *command, **options):
        enter = ["nsenter", f"--target={self._init}", "--mount", "--pid", "--uts", "--ipc"]
        return run(*enter, "env", "-i", "PATH=/usr/sbin:/usr/bin", *command, **options)

    def show(self, unit, name):
        return self.run("systemctl", "show", "--value", "-p", name, unit).stdout.strip()

    def _find_init(self):
        assert self._nspawn.poll() is None, self.console.read_text()
        for pid in system.descendants(self._nspawn.pid):
            if Path(f"/proc/{pid}/root/run/systemd/private").exists():
                with contextlib.suppress(OSError):
                    if Path(f"/proc/{pid}/comm").read_text() == "systemd\n":
                        return pid
        return None

    @contextlib.contextmanager
    def booted(self):
        """Yields once the boot is complete, and shuts down in order afterwards."""
        with open(self.console, "w") as console:
            self._nspawn = subprocess.Popen(
                [
                    *("systemd-nspawn", "--boot", "--register=no", "--keep-unit", "--console=pipe"),
                    *("--bind=/dev/fuse", "--capability=CAP_NET_ADMIN", "--link-journal=no"),
                    *(["--bind=/dev/autofs"] if HAS_AUTOFS else []),
                    *("--resolv-conf=off", "--directory", self.root),
                ],
                stdin=subprocess.DEVNULL,
                stdout=console,
                stderr=console,
                start_new_session=True,
            )
        try:
            self._init = wait_until(self._find_init, 60, "systemd starts")
            state = ["systemctl", "is-system-running"]
            done = ("running\n", "degraded\n")
            wait_until(lambda: self.run(*state, check=False).stdout in done, 90, "it boots", 0.2)
            yield self
            self._nspawn.send_signal(signal.SIGTERM)
            assert self._nspawn.wait(90) == 0
        except BaseException:
            print(run("journalctl", f"--root={self.root}", "-n200", check=False).stdout)
            raise
        finally:
            system.send_signal(system.descendants(self._nspawn.pid))
            self._nspawn.wait(30)
            run("ip", "link", "set", "lo", "up")
