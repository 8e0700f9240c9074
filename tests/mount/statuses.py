"""NT status codes, from [MS-ERREF] 2.3.1."""

STOPPED_ON_SYMLINK = 0x8000002D
ACCESS_DENIED = 0xC0000022
NO_LOGON_SERVERS = 0xC000005E
LOGON_FAILURE = 0xC000006D
PASSWORD_EXPIRED = 0xC0000071
ACCOUNT_DISABLED = 0xC0000072
NOT_SUPPORTED = 0xC00000BB
TRUSTED_RELATIONSHIP_FAILURE = 0xC000018D
NETLOGON_NOT_STARTED = 0xC0000192
ACCOUNT_LOCKED_OUT = 0xC0000234
SERVER_UNAVAILABLE = 0xC0000466
FILE_NOT_AVAILABLE = 0xC0000467


def named(*names):
    """Arguments for parametrize() that give the parameter `status` these codes."""
    return {"argnames": "status", "argvalues": [globals()[name] for name in names], "ids": names}
