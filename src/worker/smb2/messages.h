/* The bodies of the SMB2 messages that we send and read, from [MS-SMB2], [MS-FSCC], [MS-DFSC]. */
#pragma once

#include <stdint.h>

#include "base/dos.h"

/* Every field is little-endian. Offsets count from the start of the header. */
#define SMB2_HEADER_BYTES 64
#define SMB2_CREDIT_BYTES 65536

enum smb2_command {
    SMB2_CREATE = 5,
    SMB2_CLOSE = 6,
    SMB2_FLUSH = 7,
    SMB2_READ = 8,
    SMB2_WRITE = 9,
    SMB2_LOCK = 10,
    SMB2_IOCTL = 11,
    SMB2_QUERY_DIRECTORY = 14,
    SMB2_CHANGE_NOTIFY = 15,
    SMB2_QUERY_INFO = 16,
    SMB2_SET_INFO = 17,
    SMB2_OPLOCK_BREAK = 18,
    SMB2_COMMAND_COUNT,
};

#define ACCESS_READ_DATA 0x1  /* of a directory: list it */
#define ACCESS_WRITE_DATA 0x2 /* of a directory: add a file */
#define ACCESS_APPEND_DATA 0x4
#define ACCESS_READ_EA 0x8
#define ACCESS_WRITE_EA 0x10
#define ACCESS_READ_ATTRIBUTES 0x80
#define ACCESS_WRITE_ATTRIBUTES 0x100
#define ACCESS_DELETE 0x10000
#define ACCESS_SYNCHRONIZE 0x100000
#define ACCESS_TO_WRITE (ACCESS_WRITE_DATA | ACCESS_APPEND_DATA | ACCESS_WRITE_ATTRIBUTES)
#define SHARE_ALL 0x7
#define DISPOSITION_OPEN 1
#define DISPOSITION_CREATE 2
#define IMPERSONATE 2
#define MUST_BE_DIRECTORY 0x1
#define MUST_BE_FILE 0x40
#define OPEN_REPARSE_POINT 0x200000
#define OPLOCK_IS_LEASE 0xFF
#define LEASE_READ 0x1   /* nobody writes without a word to us */
#define LEASE_HANDLE 0x2 /* an open that our handle is in the way of waits for us to close it */
#define LEASE_WRITE 0x4  /* nobody else has the file open */
#define BREAK_NEEDS_ACKNOWLEDGEMENT 0x1
#define SMB2_LOCK_SHARED 0x1
#define SMB2_LOCK_EXCLUSIVE 0x2
#define SMB2_UNLOCK 0x4
#define SMB2_LOCK_NO_WAIT 0x10
#define CLOSE_WITH_ATTRIBUTES 0x1

#define INFO_OF_FILE 1
#define INFO_OF_FILESYSTEM 2
#define FILE_FS_FULL_SIZE_INFORMATION 7
#define FILE_BASIC_INFORMATION 4
#define FILE_STANDARD_INFORMATION 5
#define FILE_RENAME_INFORMATION 10
#define FILE_LINK_INFORMATION 11
#define FILE_DISPOSITION_INFORMATION 13
#define FILE_FULL_EA_INFORMATION 15
#define FILE_ALL_INFORMATION 18
#define FILE_END_OF_FILE_INFORMATION 20
#define FILE_ID_FULL_DIRECTORY_INFORMATION 38

#define IOCTL_IS_FSCTL 0x1
#define FSCTL_DFS_GET_REFERRALS 0x00060194
#define FSCTL_GET_REPARSE_POINT 0x000900A8
#define FSCTL_SET_SPARSE 0x000900C4
#define FSCTL_QUERY_ALLOCATED_RANGES 0x000940CF
#define FSCTL_SET_ZERO_DATA 0x000980C8
#define FSCTL_SRV_REQUEST_RESUME_KEY 0x00140078
#define FSCTL_SRV_ENUMERATE_SNAPSHOTS 0x00144064
#define FSCTL_SRV_COPYCHUNK_WRITE 0x001480F2
#define RESUME_KEY_BYTES 24
#define REFERRAL_VERSION_MAX 4
#define REFERRAL_IS_NAME_LIST 0x2
#define WATCH_TREE 0x1
/* Names of files and directories, size and mtime; attributes of both kinds, and permissions. */
#define WATCH_CONTENTS (0x1 | 0x2 | 0x8 | 0x10)
#define WATCH_ATTRIBUTES (0x4 | 0x80 | 0x100)

#define REPARSE_TAG_SYMLINK 0xA000000C
#define REPARSE_TAG_WSL_SYMLINK 0xA000001D

#pragma pack(push, 1)

struct smb2_file_id {
    uint64_t halves[2];
};

struct smb2_create {
    uint16_t structure_size;
    uint8_t security_flags;
    uint8_t oplock;
    uint32_t impersonation;
    uint8_t reserved[16];
    uint32_t access;
    uint32_t attributes;
    uint32_t share;
    uint32_t disposition;
    uint32_t options;
    uint16_t name_offset;
    uint16_t name_bytes;
    uint32_t contexts_offset;
    uint32_t contexts_bytes;
};

struct smb2_create_reply {
    uint16_t structure_size;
    uint8_t oplock;
    uint8_t flags;
    uint32_t action;
    uint64_t created, accessed, written, changed;
    uint64_t allocated;
    uint64_t size;
    uint32_t attributes;
    uint32_t reserved;
    struct smb2_file_id file;
    uint32_t contexts_offset;
    uint32_t contexts_bytes;
};

/* The name and the data follow. */
struct smb2_create_context {
    uint32_t next;
    uint16_t name_offset;
    uint16_t name_bytes;
    uint16_t reserved;
    uint16_t data_offset;
    uint32_t data_bytes;
};

/* The contexts that ask for the file's id, the caller's rights, a lease, and a snapshot. */
#define CONTEXT_FILE_ID "QFid"
#define CONTEXT_RIGHTS "MxAc"
#define CONTEXT_LEASE "RqLs"
#define CONTEXT_SNAPSHOT "TWrp"

struct smb2_lease_key {
    uint8_t bytes[16];
};

struct smb2_lease {
    struct smb2_lease_key key;
    uint32_t state;
    uint8_t unused[12];
};

struct smb2_lease_break {
    uint16_t structure_size;
    uint16_t epoch;
    uint32_t flags;
    struct smb2_lease_key key;
    uint32_t state;
    uint32_t new_state;
    uint8_t unused[12];
};

struct smb2_lease_acknowledgement {
    uint16_t structure_size;
    uint8_t unused[6];
    struct smb2_lease_key key;
    uint32_t state;
    uint8_t unused2[8];
};

struct smb2_lock_element {
    uint64_t offset;
    uint64_t length;
    uint32_t flags;
    uint32_t reserved;
};

/* Further elements follow. */
struct smb2_lock {
    uint16_t structure_size;
    uint16_t count;
    uint32_t sequence;
    struct smb2_file_id file;
    struct smb2_lock_element first;
};

struct smb2_rights_reply {
    uint32_t status;
    uint32_t access;
};

/* Also a FLUSH. */
struct smb2_close {
    uint16_t structure_size;
    uint16_t flags;
    uint32_t reserved;
    struct smb2_file_id file;
};

struct smb2_close_reply {
    uint16_t structure_size;
    uint16_t flags;
    uint32_t reserved;
    uint64_t created, accessed, written, changed;
    uint64_t allocated;
    uint64_t size;
    uint32_t attributes;
};

struct smb2_write {
    uint16_t structure_size;
    uint16_t data_offset;
    uint32_t length;
    uint64_t offset;
    struct smb2_file_id file;
    uint8_t unused[16];
};

struct smb2_write_reply {
    uint16_t structure_size;
    uint16_t reserved;
    uint32_t length;
    uint8_t unused[8];
};

struct smb2_set_info {
    uint16_t structure_size;
    uint8_t type;
    uint8_t class;
    uint32_t length;
    uint16_t offset;
    uint8_t unused[6];
    struct smb2_file_id file;
};

struct smb2_read {
    uint16_t structure_size;
    uint8_t padding;
    uint8_t flags;
    uint32_t length;
    uint64_t offset;
    struct smb2_file_id file;
    uint8_t unused[16];
};

struct smb2_read_reply {
    uint16_t structure_size;
    uint8_t offset;
    uint8_t reserved;
    uint32_t length;
    uint8_t unused[8];
};

struct smb2_query_directory {
    uint16_t structure_size;
    uint8_t class;
    uint8_t flags;
    uint32_t index;
    struct smb2_file_id file;
    uint16_t pattern_offset;
    uint16_t pattern_bytes;
    uint32_t room;
};

struct smb2_query_info {
    uint16_t structure_size;
    uint8_t type;
    uint8_t class;
    uint32_t room;
    uint8_t unused[16];
    struct smb2_file_id file;
};

struct smb2_change_notify {
    uint16_t structure_size;
    uint16_t flags;
    uint32_t room;
    struct smb2_file_id file;
    uint32_t filter;
    uint32_t reserved;
};

struct smb2_ioctl {
    uint16_t structure_size;
    uint16_t reserved;
    uint32_t code;
    struct smb2_file_id file;
    uint32_t input_offset;
    uint32_t input_bytes;
    uint32_t unused[3];
    uint32_t room;
    uint32_t flags;
    uint32_t reserved2;
};

struct smb2_ioctl_reply {
    uint8_t unused[32];
    uint32_t offset;
    uint32_t length;
    uint8_t unused2[8];
};

/* To either query, and to a CHANGE_NOTIFY. */
struct smb2_query_reply {
    uint16_t structure_size;
    uint16_t offset;
    uint32_t length;
};

/* A field of 0 leaves the file's value as it is. */
struct file_basic_information {
    uint64_t created, accessed, written, changed;
    uint32_t attributes;
    uint32_t reserved;
};

struct file_all_information {
    uint64_t created, accessed, written, changed;
    uint32_t attributes;
    uint32_t reserved;
    uint64_t allocated;
    uint64_t size;
    uint32_t links;
    uint32_t unused;
    uint64_t id;
    uint32_t xattr_bytes;
};

struct file_standard_information {
    uint64_t allocated;
    uint64_t size;
    uint32_t links;
};

/* The name, a NUL and the value follow. */
struct file_full_ea_information {
    uint32_t next;
    uint8_t flags;
    uint8_t name_bytes;
    uint16_t value_bytes;
};

struct file_allocated_range {
    uint64_t offset;
    uint64_t length;
};

/* The names follow, each with its NUL. */
struct snapshots_reply {
    uint32_t count;
    uint32_t returned;
    uint32_t name_bytes;
};

/* The name follows. */
struct file_id_full_directory_information {
    uint32_t next;
    uint32_t index;
    uint64_t created, accessed, written, changed;
    uint64_t size;
    uint64_t allocated;
    uint32_t attributes;
    uint32_t name_bytes;
    uint32_t
        reparse_tag; /* of a reparse point; for others, the size of their extended attributes */
    uint32_t reserved;
    uint64_t id;
};

#pragma pack(pop)

/* Also for a hard link. The new path follows. */
struct file_rename_information {
    uint8_t replaces;
    uint8_t unused[15];
    uint32_t name_bytes;
};

/* The path follows. */
struct file_notify_information {
    uint32_t next;
    uint32_t action;
    uint32_t name_bytes;
};

struct file_fs_full_size_information {
    uint64_t total_units;
    uint64_t available_units;
    uint64_t free_units;
    uint32_t sectors_per_unit;
    uint32_t bytes_per_sector;
};

struct copy_chunk {
    uint64_t offset;
    uint64_t to_offset;
    uint32_t length;
    uint32_t reserved;
};

/* The chunks follow. */
struct copy_chunks {
    uint8_t resume_key[RESUME_KEY_BYTES];
    uint32_t count;
    uint32_t reserved;
};

struct copy_chunks_reply {
    uint32_t chunks;
    uint32_t bytes_of_last_chunk;
    uint32_t bytes;
};

struct reparse_head {
    uint32_t tag;
    uint16_t data_bytes;
    uint16_t unparsed_bytes; /* in an error: how much of the path lies beyond the link */
};

/* Follows the head. The names follow it, and the offsets count from there. */
struct reparse_symlink {
    uint16_t target_offset;
    uint16_t target_bytes;
    uint16_t label_offset;
    uint16_t label_bytes;
    uint32_t flags;
};

/* The entries follow. */
struct referral_reply {
    uint16_t path_consumed;
    uint16_t count;
    uint32_t flags;
};

/* In version 1 the target follows. Later ones go on with a lifetime and three offsets. */
struct referral_entry {
    uint16_t version;
    uint16_t size;
    uint16_t server_type;
    uint16_t flags;
};

struct referral_places {
    uint32_t lifetime;
    uint16_t path_offset;
    uint16_t short_path_offset;
    uint16_t target_offset;
};

_Static_assert(sizeof(struct smb2_ioctl) == 56 && sizeof(struct smb2_ioctl_reply) == 48, "");
_Static_assert(sizeof(struct smb2_create) == 56 && sizeof(struct smb2_create_reply) == 88, "");
_Static_assert(sizeof(struct smb2_read) == 48 && sizeof(struct smb2_query_info) == 40, "");
_Static_assert(sizeof(struct file_id_full_directory_information) == 80, "");
_Static_assert(sizeof(struct smb2_write) == 48 && sizeof(struct smb2_set_info) == 32, "");
_Static_assert(sizeof(struct smb2_close_reply) == 60 && sizeof(struct smb2_lock) == 48, "");
_Static_assert(sizeof(struct smb2_lease_break) == 44 && sizeof(struct smb2_lease) == 32, "");
_Static_assert(sizeof(struct smb2_lease_acknowledgement) == 36, "");
