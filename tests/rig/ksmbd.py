"""A real ksmbd in QEMU, with an ext4 disk and an exFAT disk, reachable on loopback only.

The guest is Debian's kernel with busybox and ksmbd-tools. Those packages are unpacked and not
installed: one is a kernel, and ksmbd-tools conflicts with Samba. It boots once, and its memory and
disks are saved before ksmbd starts. Each Ksmbd resumes a copy of those, so processes that test in
parallel share nothing. All this is kept in the build directory, or at CIFSCACHE_KSMBD.
"""

import contextlib
import fcntl
import hashlib
import io
import itertools
import lzma
import os
import re
import shlex
import shutil
import socket
import subprocess
import tarfile
import time
from pathlib import Path

from .data import write_file
from .paths import BUILD
from .server import PASSWORD, USERNAME
from .system import reserve_port, run, wait_until

FILESYSTEMS = ("ext4", "exfat")
# The saved disks have a folder with these names, whose listing exceeds 1 MiB. To fill it takes
# exFAT half a minute, since it searches the whole folder for each new name.
CROWD = [f"{number:04}".ljust(250, "x") for number in range(1900)]

_DISK_SIZE = 256 * 1024 * 1024
_TIMEOUT = 600
# The first is Linux 6.12 for Debian 12, and the second is the kernel of any later release.
_KERNELS = ("linux-image-6.12-amd64", "linux-image-amd64")
# The guest cannot load a module on demand, so this includes the ciphers and character sets.
_MODULES = """
    virtio_pci virtio_console virtio_blk virtio_net crc32c_generic ext4 nls_utf8 nls_ascii exfat
    ecb hmac md5 cmac sha256_generic sha512_generic ctr ccm ghash_generic gcm ksmbd
""".split()

# A request is the sizes of a script and of its input on one line, and then both. The reply is the
# exit code and the sizes of the output and of the errors on one line, and then both.
_INIT = """\
#!/bin/busybox sh
set -e
/bin/busybox --install -s /bin
export PATH=/bin:/usr/sbin
mount -t proc none /proc
mount -t sysfs none /sys
mount -t devtmpfs none /dev
for module in /modules/*; do insmod "$module"; done
rm -r /modules
ip link set lo up
ip address add 10.0.2.15/24 dev eth0
ip link set eth0 up
until [ -e /dev/vport*p1 ]; do sleep 0.1; done
exec 3<>"$(echo /dev/vport*p1)"
set +e
receive() { dd bs=64k count="$1" iflag=count_bytes,fullblock status=none <&3; }
cd /tmp
while read -r script input <&3; do
    receive "$script" >script
    receive "$input" >input
    sh -e script <input >output 2>errors 3>&-
    echo $? $(stat -c %s output errors) >&3
    cat output errors >&3
    rm output errors
done
"""

_MOUNT = """\
mkdir -p /srv/ext4 /srv/exfat
mount -t ext4 /dev/vda /srv/ext4
mount -t exfat /dev/vdb /srv/exfat
"""
_FILL = """\
mkdir /srv/ext4/crowd /srv/exfat/crowd
while read -r name; do
    : >"/srv/ext4/crowd/$name"
    : >"/srv/exfat/crowd/$name"
done
umount /srv/ext4 /srv/exfat
"""

_GLOBAL = """\
[global]
netbios name = TESTSERVER
workgroup = WORKGROUP
smb2 leases = yes
"""
_SHARE = """\
[{name}]
path = /srv/{name}
read only = no
force user = root
force group = root
"""


def _kernel_package():
    for name in _KERNELS:
        needs = run("apt-cache", "depends", name, check=False).stdout
        if found := re.search(r"Depends: (linux-image-\S+)", needs):
            return found[1]
    raise AssertionError(f"apt has none of {_KERNELS}: ksmbd needs Debian on amd64")


def _unpack_modules(kernel, target):
    """Numbers them in the order in which they can be loaded."""
    files = {
        path.name.partition(".")[0].replace("-", "_"): path for path in kernel.rglob("*.ko.xz")
    }
    built_in = next(kernel.rglob("modules.builtin")).read_text().replace("-", "_")
    done = {Path(line).stem for line in built_in.split()}
    numbers = itertools.count()

    def add(name):
        if name not in done:
            done.add(name)
            code = lzma.decompress(files[name].read_bytes())
            needs = re.search(rb"\0depends=([^\0]*)", code)[1].decode().replace("-", "_")
            for other in filter(None, needs.split(",")):
                add(other)
            write_file(target / f"{next(numbers):03}-{name}.ko", code)

    for name in _MODULES:
        add(name)


def _make_boot_files(folder, work):
    root, kernel = work / "root", work / "kernel"
    packages = (_kernel_package(), "busybox-static", "ksmbd-tools")
    run("apt-get", "download", *packages, cwd=work, timeout=900)
    for package in work.glob("*.deb"):
        target = kernel if package.name.startswith("linux-image") else root
        run("dpkg-deb", "--extract", package, target, timeout=900)
    shutil.copy(next(kernel.glob("boot/vmlinuz-*")), folder / "kernel")
    _unpack_modules(kernel, root / "modules")
    libraries = run("ldd", root / "usr/libexec/ksmbd.tools").stdout
    assert "not found" not in libraries, libraries
    for library in re.findall(r"(/\S+) \(0x", libraries):
        copy = root / library.lstrip("/")
        write_file(copy, Path(library).read_bytes())
        copy.chmod(0o755)
    for name in ("bin", "dev", "proc", "run", "sys", "tmp", "var/run"):
        (root / name).mkdir(parents=True, exist_ok=True)
    if not (root / "bin/busybox").exists():
        (root / "usr/bin/busybox").rename(root / "bin/busybox")
    write_file(root / "etc/passwd", "root:x:0:0::/:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n")
    write_file(root / "etc/group", "root:x:0:\nnogroup:x:65534:\n")
    write_file(root / "init", _INIT)
    (root / "init").chmod(0o755)
    names = "".join(f"{path.relative_to(root)}\n" for path in sorted(root.rglob("*")))
    cpio = (root / "bin/busybox", "cpio", "-o", "-H", "newc", "-F", folder / "initramfs")
    run(*cpio, input=names, cwd=root)


def _emulator(folder):
    """The part of QEMU's command line that must be the same to save a guest and to resume it."""
    disks = [f"file={name},format=raw,if=virtio,cache=unsafe" for name in FILESYSTEMS]
    return [
        *("qemu-system-x86_64", "-accel", "tcg", "-m", "384", "-nodefaults", "-no-user-config"),
        *("-display", "none", "-no-reboot", "-serial", "file:console", "-monitor", "stdio"),
        *("-kernel", f"{folder}/kernel", "-initrd", f"{folder}/initramfs"),
        *("-append", "console=ttyS0 quiet panic=-1 mitigations=off ipv6.disable=1"),
        *("-device", "virtio-net-pci,netdev=net,romfile="),
        *("-device", "virtio-serial-pci", "-device", "virtserialport,chardev=shell,nr=1"),
        *(word for disk in disks for word in ("-drive", disk)),
    ]


def _save_guest(folder, work):
    for name in FILESYSTEMS:
        with open(work / name, "wb") as disk:
            disk.truncate(_DISK_SIZE)
        run(f"mkfs.{name}", work / name)
    with contextlib.closing(Guest(folder, work)) as guest:
        guest.shell(_MOUNT + _FILL, "".join(f"{name}\n" for name in CROWD).encode())
        guest.save()
    for name in ("memory", *FILESYSTEMS):
        (work / name).replace(folder / name)


def _prepare():
    """Returns the folder with the saved guest, which it makes unless that is up to date."""
    top = Path(os.environ.get("CIFSCACHE_KSMBD", BUILD / "ksmbd")).resolve()
    version = run("qemu-system-x86_64", "--version").stdout
    recipe = repr((version, _emulator(""), _INIT, _MODULES, _DISK_SIZE, _FILL, CROWD))
    stamp = hashlib.sha256(recipe.encode()).hexdigest()
    top.mkdir(parents=True, exist_ok=True)
    with open(top / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if (top / "stamp").exists() and (top / "stamp").read_text() == stamp:
            return top
        (top / "stamp").unlink(missing_ok=True)
        work = top / "work"
        shutil.rmtree(work, ignore_errors=True)
        work.mkdir()
        _make_boot_files(top, work)
        _save_guest(top, work)
        shutil.rmtree(work)
        (top / "stamp").write_text(stamp)
    return top


class Guest:
    """QEMU with the disks in `folder`, and a shell in it. It boots, or resumes a saved `memory`."""

    def __init__(self, files, folder, memory=None):
        self.folder = Path(folder)
        self._reservation = reserve_port()
        self.port = self._reservation.getsockname()[1]
        self._shell, theirs = socket.socketpair()
        self._shell.settimeout(_TIMEOUT)
        self._replies = self._shell.makefile("rb")
        command = [
            *("setpriv", "--pdeathsig=KILL", *_emulator(files)),
            *("-netdev", f"user,id=net,restrict=on,hostfwd=tcp:127.0.0.1:{self.port}-:445"),
            *("-chardev", f"socket,id=shell,fd={theirs.fileno()}"),
            *(("-incoming", f"exec:cat {shlex.quote(str(memory))}") if memory else ()),
        ]
        with theirs, open(self.folder / "monitor", "wb") as output:
            self._process = subprocess.Popen(
                command,
                cwd=self.folder,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )

    def shell(self, script, data=b""):
        """Runs a script under `sh -e` with `data` as its input, and returns its output."""
        assert self.is_running(), f"the guest has ended:\n{self.log()}"
        code = script.encode()
        try:
            self._shell.sendall(b"%d %d\n" % (len(code), len(data)) + code + data)
            status, *sizes = map(int, self._replies.readline().split())
            output, errors = map(self._replies.read, sizes)
        except BaseException as error:
            # The next script would get the rest of this reply.
            self._process.kill()
            self._process.wait()
            error.add_note(f"the guest did not answer {script!r}:\n{self.log()}")
            raise
        assert not status, f"{script!r} exited with {status}:\n{errors.decode(errors='replace')}"
        return output

    def save(self):
        """Writes `memory` in its folder, and ends the guest."""
        commands = b'migrate "exec:cat >memory"\ninfo migrate\nquit\n'
        self._process.stdin.write(commands)
        self._process.stdin.flush()
        self._process.wait(_TIMEOUT)
        assert re.search(r"[Ss]tatus:\s+completed", self.log()), self.log()

    def is_running(self):
        return self._process.poll() is None

    def log(self):
        """What the guest's kernel and QEMU have printed."""
        logs = [self.folder / "console", self.folder / "monitor"]
        return "".join(log.read_text(errors="replace") for log in logs if log.exists())

    def close(self):
        self._process.kill()
        self._process.communicate()
        for each in (self._replies, self._shell, self._reservation):
            each.close()


class Ksmbd(Guest):
    """The server. It shares each disk under the name of its filesystem, once start() returns."""

    password = PASSWORD

    def __init__(self, folder):
        files = _prepare()
        run("cp", "--sparse=always", *(files / name for name in FILESYSTEMS), folder)
        super().__init__(files, folder, files / "memory")
        self._numbers = itertools.count(1)
        self.client_conf = self.folder / "smb.conf"
        self.client_conf.write_text("[global]\nname resolve order = host\n")

    def start(self):
        self.shell(_MOUNT)
        # The clock stood still while the guest was saved, and `date` sets only whole seconds.
        time.sleep(-time.time() % 1)
        self.shell(f"date -s @{round(time.time())}")
        conf = _GLOBAL + "".join(_SHARE.format(name=name) for name in FILESYSTEMS)
        self.shell("cat >/etc/ksmbd/ksmbd.conf", conf.encode())
        self.shell(f"ksmbd.adduser -a {USERNAME} -p {PASSWORD}")
        self.serve()
        return self

    def serve(self):
        self.shell("ksmbd.mountd")
        wait_until(self._listens, _TIMEOUT, "ksmbd listens", interval=0.1)

    def _listens(self):
        # QEMU accepts on the forwarded port whether or not the guest does.
        return b":445 " in self.shell("netstat -ltn")

    def stop(self):
        """Ends every connection. serve() starts it again."""
        self.shell("ksmbd.control --shutdown")
        daemons = "cat /proc/[0-9]*/comm 2>/dev/null | grep '^ksmbd.mountd' || true"
        wait_until(lambda: not self._listens(), _TIMEOUT, "ksmbd stops", interval=0.1)
        wait_until(lambda: not self.shell(daemons), _TIMEOUT, "its daemon ends", interval=0.1)

    def add_folder(self, filesystem):
        folder = Folder(self, filesystem, f"folder{next(self._numbers)}")
        self.shell(f"mkdir {folder.path}")
        return folder

    def crowd(self, filesystem):
        """The folder that holds CROWD. Tests must leave it as it is."""
        return Folder(self, filesystem, "crowd")


class Folder:
    """A folder of a share, which a Mount takes for its share. `path` is its path in the guest."""

    def __init__(self, server, filesystem, name):
        self.server = server
        self.filesystem = filesystem
        self.name = name
        self.path = f"/srv/{filesystem}/{name}"
        self.unc = f"//127.0.0.1/{filesystem}/{name}"

    def shell(self, script, data=b""):
        """As Guest.shell(), in this folder."""
        return self.server.shell(f"cd {self.path}\n{script}", data)

    def write(self, files, age=3600):
        """Puts bytes on the server's disk by relative path, dated as by write_file()."""
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w", format=tarfile.GNU_FORMAT) as archive:
            for name, content in files.items():
                entry = tarfile.TarInfo(name)
                entry.size, entry.mtime = len(content), int(time.time() - age)
                archive.addfile(entry, io.BytesIO(content))
        self.shell("tar -x", packed.getvalue())
        return files

    def read(self, name):
        return self.shell(f"cat {shlex.quote(name)}")

    def snapshot(self):
        """All on the server's disk by relative path: the bytes of a file, None for a folder."""
        with tarfile.open(fileobj=io.BytesIO(self.shell("tar -c ."))) as archive:
            return {
                os.path.normpath(entry.name): archive.extractfile(entry).read()
                if entry.isfile()
                else None
                for entry in archive
                if entry.name != "."
            }

    def stat(self, name, field):
        """One number of a file, such as "%i" for its id or "%Y" for its mtime."""
        return int(self.shell(f"stat -c {field} {shlex.quote(name)}"))

    def drop_caches(self):
        """The server forgets the inodes that nobody has open, and exFAT then gives new ids."""
        self.shell("sync; echo 3 >/proc/sys/vm/drop_caches")

    def client(self, commands, check=True):
        """Runs smbclient commands here as another client. Returns what it printed."""
        result = run(
            *("smbclient", f"//127.0.0.1/{self.filesystem}", "-s", self.server.client_conf),
            *("-p", self.server.port, "-U", f"{USERNAME}%{PASSWORD}"),
            *("-D", self.name, "-c", commands),
            check=check,
        )
        output = result.stdout + result.stderr
        assert not check or "NT_STATUS_" not in output, output
        return output
