"""A throwaway Kerberos realm, whose KDC listens on loopback only."""

import os
import socket
import subprocess
from pathlib import Path

from rig import PASSWORD, run, wait_until

REALM = "CIFSCACHE.TEST"
HOST = "files.cifscache.test"

_CONF = """\
[libdefaults]
default_realm = {realm}
dns_lookup_kdc = false
dns_lookup_realm = false
dns_canonicalize_hostname = false
rdns = false
clockskew = 1
[realms]
{realm} = {{
    kdc = 127.0.0.1:88
    kdc_listen = 127.0.0.1:88
    kdc_tcp_listen = 127.0.0.1:88
    database_name = {folder}/principals
    key_stash_file = {folder}/stash
}}
[domain_realm]
.cifscache.test = {realm}
"""


class Kdc:
    """Needs a network of its own. Programs that use the realm need `env`."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir()
        conf = self.folder / "krb5.conf"
        conf.write_text(_CONF.format(realm=REALM, folder=self.folder))
        self.env = {"KRB5_CONFIG": str(conf), "KRB5_KDC_PROFILE": str(conf)}
        self._environ = os.environ | self.env
        run("kdb5_util", "create", "-s", "-P", "master", env=self._environ)
        keytab = self.folder / "keytab"
        # Outside a domain, Samba takes only its system's users, and no ticket with a PAC.
        self.admin(
            f"addprinc -pw {PASSWORD} root",
            f"addprinc -pw {PASSWORD} daemon",
            f"addprinc -randkey +no_auth_data_required cifs/{HOST}",
            f"ktadd -k {keytab} cifs/{HOST}",
        )
        self.server_conf = [
            f"realm = {REALM}",
            "kerberos method = dedicated keytab",
            f"dedicated keytab file = {keytab}",
        ]
        self._process = subprocess.Popen(
            ["krb5kdc", "-n"],
            env=self._environ,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        wait_until(self._listens, what="the KDC listens")

    @staticmethod
    def _listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", 88)) == 0

    def admin(self, *commands):
        run("kadmin.local", input="\n".join(commands) + "\n", env=self._environ)

    def kinit(self, cache, principal="root", lifetime="1h", owner=0):
        """Returns the environment for a mount that is to use these tickets."""
        command = ["kinit", "-l", lifetime, "-c", f"FILE:{cache}", principal]
        run(*command, input=f"{PASSWORD}\n", env=self._environ)
        os.chown(cache, owner, -1)
        return self.env | {"KRB5CCNAME": f"FILE:{cache}"}

    def close(self):
        self._process.kill()
        self._process.wait()
