/* NT status codes, from [MS-ERREF] 2.3.1, and what each means to us. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum meaning {
    MEANS_ANSWER,      /* about the request itself; also any status that is not listed */
    MEANS_TRY_AGAIN,   /* the request was not carried out, and may be soon */
    MEANS_UNAVAILABLE, /* the same for the whole server, which is an outage if it lasts */
    MEANS_CROWDED,     /* the same for want of resources; at a login, no session is free */
    MEANS_LOST,        /* the connection or the session is gone */
    /* Verdicts on the account. Only these refuse a login. */
    MEANS_WRONG_LOGIN,
    MEANS_LOCKED,
    MEANS_EXPIRED,
    MEANS_RESTRICTED,
};

/* The name without STATUS_, the code, the errno, and the meaning without MEANS_. */
#define NT_STATUSES(X)                                                                             \
    X(PENDING, 0x00000103, EIO, ANSWER)                                                            \
    X(NOTIFY_CLEANUP, 0x0000010B, ENOENT, ANSWER)                                                  \
    X(NOTIFY_ENUM_DIR, 0x0000010C, EOVERFLOW, ANSWER)                                              \
    X(BUFFER_OVERFLOW, 0x80000005, EIO, ANSWER)                                                    \
    X(NO_MORE_FILES, 0x80000006, ENODATA, ANSWER)                                                  \
    X(DEVICE_BUSY, 0x80000011, EBUSY, ANSWER)                                                      \
    X(NO_MORE_EAS, 0x80000012, ENODATA, ANSWER)                                                    \
    X(INVALID_EA_NAME, 0x80000013, EINVAL, ANSWER)                                                 \
    X(STOPPED_ON_SYMLINK, 0x8000002D, EOPNOTSUPP, ANSWER)                                          \
    X(NOT_IMPLEMENTED, 0xC0000002, EOPNOTSUPP, ANSWER)                                             \
    X(INVALID_INFO_CLASS, 0xC0000003, EOPNOTSUPP, ANSWER)                                          \
    X(ACCESS_VIOLATION, 0xC0000005, EACCES, ANSWER)                                                \
    X(INVALID_HANDLE, 0xC0000008, EIO, LOST)                                                       \
    X(INVALID_PARAMETER, 0xC000000D, EINVAL, ANSWER)                                               \
    X(NO_SUCH_DEVICE, 0xC000000E, ENODEV, ANSWER)                                                  \
    X(NO_SUCH_FILE, 0xC000000F, ENOENT, ANSWER)                                                    \
    X(INVALID_DEVICE_REQUEST, 0xC0000010, EOPNOTSUPP, ANSWER)                                      \
    X(END_OF_FILE, 0xC0000011, ENODATA, ANSWER)                                                    \
    X(NO_MEDIA_IN_DEVICE, 0xC0000013, ENOMEDIUM, ANSWER)                                           \
    X(MORE_PROCESSING_REQUIRED, 0xC0000016, EIO, ANSWER)                                           \
    X(NO_MEMORY, 0xC0000017, ENOMEM, ANSWER)                                                       \
    X(ACCESS_DENIED, 0xC0000022, EACCES, ANSWER)                                                   \
    X(BUFFER_TOO_SMALL, 0xC0000023, EIO, ANSWER)                                                   \
    X(OBJECT_NAME_INVALID, 0xC0000033, EINVAL, ANSWER)                                             \
    X(OBJECT_NAME_NOT_FOUND, 0xC0000034, ENOENT, ANSWER)                                           \
    X(OBJECT_NAME_COLLISION, 0xC0000035, EEXIST, ANSWER)                                           \
    X(OBJECT_PATH_INVALID, 0xC0000039, ENOTDIR, ANSWER)                                            \
    X(OBJECT_PATH_NOT_FOUND, 0xC000003A, ENOENT, ANSWER)                                           \
    X(OBJECT_PATH_SYNTAX_BAD, 0xC000003B, EINVAL, ANSWER)                                          \
    X(SHARING_VIOLATION, 0xC0000043, EBUSY, ANSWER)                                                \
    X(QUOTA_EXCEEDED, 0xC0000044, EDQUOT, ANSWER)                                                  \
    X(EAS_NOT_SUPPORTED, 0xC000004F, EOPNOTSUPP, ANSWER)                                           \
    X(EA_TOO_LARGE, 0xC0000050, ENOSPC, ANSWER)                                                    \
    X(NONEXISTENT_EA_ENTRY, 0xC0000051, ENODATA, ANSWER)                                           \
    X(NO_EAS_ON_FILE, 0xC0000052, ENODATA, ANSWER)                                                 \
    X(FILE_LOCK_CONFLICT, 0xC0000054, EBUSY, ANSWER)                                               \
    X(LOCK_NOT_GRANTED, 0xC0000055, EBUSY, ANSWER)                                                 \
    X(DELETE_PENDING, 0xC0000056, ENOENT, ANSWER)                                                  \
    X(NO_LOGON_SERVERS, 0xC000005E, EIO, UNAVAILABLE)                                              \
    X(PRIVILEGE_NOT_HELD, 0xC0000061, EPERM, ANSWER)                                               \
    X(NO_SUCH_USER, 0xC0000064, EACCES, WRONG_LOGIN)                                               \
    X(WRONG_PASSWORD, 0xC000006A, EACCES, WRONG_LOGIN)                                             \
    X(LOGON_FAILURE, 0xC000006D, EACCES, WRONG_LOGIN)                                              \
    X(ACCOUNT_RESTRICTION, 0xC000006E, EACCES, RESTRICTED)                                         \
    X(INVALID_LOGON_HOURS, 0xC000006F, EACCES, RESTRICTED)                                         \
    X(INVALID_WORKSTATION, 0xC0000070, EACCES, RESTRICTED)                                         \
    X(PASSWORD_EXPIRED, 0xC0000071, EACCES, EXPIRED)                                               \
    X(ACCOUNT_DISABLED, 0xC0000072, EACCES, LOCKED)                                                \
    X(DISK_FULL, 0xC000007F, ENOSPC, ANSWER)                                                       \
    X(FILE_INVALID, 0xC0000098, ESTALE, ANSWER)                                                    \
    X(INSUFFICIENT_RESOURCES, 0xC000009A, EIO, CROWDED)                                            \
    X(MEDIA_WRITE_PROTECTED, 0xC00000A2, EROFS, ANSWER)                                            \
    X(IO_TIMEOUT, 0xC00000B5, EIO, LOST)                                                           \
    X(FILE_IS_A_DIRECTORY, 0xC00000BA, EISDIR, ANSWER)                                             \
    X(NOT_SUPPORTED, 0xC00000BB, EOPNOTSUPP, ANSWER)                                               \
    X(REMOTE_NOT_LISTENING, 0xC00000BC, EIO, UNAVAILABLE)                                          \
    X(BAD_NETWORK_PATH, 0xC00000BE, EIO, ANSWER)                                                   \
    X(NETWORK_BUSY, 0xC00000BF, EIO, TRY_AGAIN)                                                    \
    X(INVALID_NETWORK_RESPONSE, 0xC00000C3, EIO, ANSWER)                                           \
    X(NETWORK_NAME_DELETED, 0xC00000C9, EIO, LOST)                                                 \
    X(NETWORK_ACCESS_DENIED, 0xC00000CA, EACCES, ANSWER)                                           \
    X(BAD_NETWORK_NAME, 0xC00000CC, ENOENT, ANSWER)                                                \
    X(TOO_MANY_SESSIONS, 0xC00000CE, EIO, CROWDED)                                                 \
    X(SHARING_PAUSED, 0xC00000CF, EIO, UNAVAILABLE)                                                \
    X(REQUEST_NOT_ACCEPTED, 0xC00000D0, EIO, CROWDED)                                              \
    X(NOT_SAME_DEVICE, 0xC00000D4, EXDEV, ANSWER)                                                  \
    X(CANT_ACCESS_DOMAIN_INFO, 0xC00000DA, EIO, UNAVAILABLE)                                       \
    X(INTERNAL_ERROR, 0xC00000E5, EIO, ANSWER)                                                     \
    X(DIRECTORY_NOT_EMPTY, 0xC0000101, ENOTEMPTY, ANSWER)                                          \
    X(NOT_A_DIRECTORY, 0xC0000103, ENOTDIR, ANSWER)                                                \
    X(NAME_TOO_LONG, 0xC0000106, ENAMETOOLONG, ANSWER)                                             \
    X(TOO_MANY_OPENED_FILES, 0xC000011F, EMFILE, ANSWER)                                           \
    X(CANNOT_DELETE, 0xC0000121, EACCES, ANSWER)                                                   \
    X(FILE_DELETED, 0xC0000123, ESTALE, ANSWER)                                                    \
    X(FILE_CLOSED, 0xC0000128, EIO, LOST)                                                          \
    X(TIME_DIFFERENCE_AT_DC, 0xC0000133, EIO, UNAVAILABLE)                                         \
    X(LOCAL_DISCONNECT, 0xC000013B, EIO, LOST)                                                     \
    X(REMOTE_DISCONNECT, 0xC000013C, EIO, LOST)                                                    \
    X(PIPE_BROKEN, 0xC000014B, EIO, LOST)                                                          \
    X(LOGON_TYPE_NOT_GRANTED, 0xC000015B, EACCES, RESTRICTED)                                      \
    X(NO_TRUST_SAM_ACCOUNT, 0xC000018B, EIO, UNAVAILABLE)                                          \
    X(TRUSTED_DOMAIN_FAILURE, 0xC000018C, EIO, UNAVAILABLE)                                        \
    X(TRUSTED_RELATIONSHIP_FAILURE, 0xC000018D, EIO, UNAVAILABLE)                                  \
    X(NETLOGON_NOT_STARTED, 0xC0000192, EIO, UNAVAILABLE)                                          \
    X(ACCOUNT_EXPIRED, 0xC0000193, EACCES, LOCKED)                                                 \
    X(NOLOGON_WORKSTATION_TRUST_ACCOUNT, 0xC0000199, EACCES, RESTRICTED)                           \
    X(USER_SESSION_DELETED, 0xC0000203, EIO, LOST)                                                 \
    X(INSUFF_SERVER_RESOURCES, 0xC0000205, EIO, CROWDED)                                           \
    X(CONNECTION_DISCONNECTED, 0xC000020C, EIO, LOST)                                              \
    X(CONNECTION_RESET, 0xC000020D, EIO, LOST)                                                     \
    X(PASSWORD_MUST_CHANGE, 0xC0000224, EACCES, EXPIRED)                                           \
    X(NOT_FOUND, 0xC0000225, ENOENT, ANSWER)                                                       \
    X(RETRY, 0xC000022D, EIO, TRY_AGAIN)                                                           \
    X(DOMAIN_CONTROLLER_NOT_FOUND, 0xC0000233, EIO, UNAVAILABLE)                                   \
    X(ACCOUNT_LOCKED_OUT, 0xC0000234, EACCES, LOCKED)                                              \
    X(CONNECTION_REFUSED, 0xC0000236, EIO, LOST)                                                   \
    X(NETWORK_UNREACHABLE, 0xC000023C, EIO, LOST)                                                  \
    X(HOST_UNREACHABLE, 0xC000023D, EIO, LOST)                                                     \
    X(CONNECTION_ABORTED, 0xC0000241, EIO, LOST)                                                   \
    X(LOGIN_TIME_RESTRICTION, 0xC0000247, EACCES, RESTRICTED)                                      \
    X(LOGIN_WKSTA_RESTRICTION, 0xC0000248, EACCES, RESTRICTED)                                     \
    X(PATH_NOT_COVERED, 0xC0000257, EREMOTE, ANSWER)                                               \
    X(LICENSE_QUOTA_EXCEEDED, 0xC0000259, EIO, CROWDED)                                            \
    X(TOO_MANY_LINKS, 0xC0000265, EMLINK, ANSWER)                                                  \
    X(FILE_IS_OFFLINE, 0xC0000267, EIO, ANSWER)                                                    \
    X(VOLUME_DISMOUNTED, 0xC000026E, EIO, LOST)                                                    \
    X(NOT_A_REPARSE_POINT, 0xC0000275, EINVAL, ANSWER)                                             \
    X(IO_REPARSE_TAG_NOT_HANDLED, 0xC0000279, EOPNOTSUPP, ANSWER)                                  \
    X(NETWORK_SESSION_EXPIRED, 0xC000035C, EIO, LOST)                                              \
    X(AUTHENTICATION_FIREWALL_FAILED, 0xC0000413, EACCES, RESTRICTED)                              \
    X(NTLM_BLOCKED, 0xC0000418, EACCES, RESTRICTED)                                                \
    X(SERVER_UNAVAILABLE, 0xC0000466, EIO, UNAVAILABLE)                                            \
    X(FILE_NOT_AVAILABLE, 0xC0000467, EIO, TRY_AGAIN)                                              \
    X(SHARE_UNAVAILABLE, 0xC0000480, EIO, UNAVAILABLE)                                             \
    X(DISK_QUOTA_EXCEEDED, 0xC0000802, EDQUOT, ANSWER)                                             \
    X(FILE_TOO_LARGE, 0xC0000904, EFBIG, ANSWER)                                                   \
    X(VIRUS_INFECTED, 0xC0000906, EACCES, ANSWER)                                                  \
    X(VIRUS_DELETED, 0xC0000907, ENOENT, ANSWER)

#define NT_STATUS_CODE(name, code, error, meaning) STATUS_##name = code##U,
enum {
    NT_STATUSES(NT_STATUS_CODE)
};
#undef NT_STATUS_CODE

/* A positive errno, for a status that ends a request. 0 for 0, and EIO for one not listed. */
int status_errno(uint32_t status);
enum meaning status_meaning(uint32_t status);

/* Whether the request was not carried out, and is to be sent again after a pause. */
static inline bool status_is_transient(uint32_t status)
{
    enum meaning meaning = status_meaning(status);

    return meaning >= MEANS_TRY_AGAIN && meaning <= MEANS_CROWDED;
}
