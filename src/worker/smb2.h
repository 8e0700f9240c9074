/* The bodies of the SMB2 messages in a compound, from [MS-SMB2] 2.2 and [MS-FSCC] 2.4. */
#pragma once

#include <stdint.h>

/* Every field is little-endian. Offsets count from the start of the header. */
#define SMB2_HEADER_BYTES 64
#define SMB2_RELATED 0x4 /* in the header: acts on the file that the compound has opened */
#define SMB2_CREDIT_BYTES 65536

enum smb2_command {
    SMB2_CREATE = 5,
    SMB2_CLOSE = 6,
    SMB2_READ = 8,
    SMB2_QUERY_DIRECTORY = 14,
    SMB2_QUERY_INFO = 16,
};

#define ACCESS_READ_DATA 0x1 /* of a directory: list it */
#define ACCESS_READ_ATTRIBUTES 0x80
#define SHARE_ALL 0x7
#define DISPOSITION_OPEN 1
#define IMPERSONATE 2
#define MUST_BE_DIRECTORY 0x1
#define MUST_BE_FILE 0x40

#define INFO_OF_FILE 1
#define FILE_ALL_INFORMATION 18
#define FILE_ID_FULL_DIRECTORY_INFORMATION 38

#define DOS_READONLY 0x1
#define DOS_DIRECTORY 0x10
#define DOS_REPARSE_POINT 0x400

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
    uint8_t unused[64];
    struct smb2_file_id file;
    uint32_t contexts_offset;
    uint32_t contexts_bytes;
};

struct smb2_close {
    uint16_t structure_size;
    uint16_t flags;
    uint32_t reserved;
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

/* To either query. */
struct smb2_query_reply {
    uint16_t structure_size;
    uint16_t offset;
    uint32_t length;
};

struct file_all_information {
    uint64_t created, accessed, written, changed;
    uint32_t attributes;
    uint32_t reserved;
    uint64_t allocated;
    uint64_t size;
    uint8_t unused[8];
    uint64_t id;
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
    uint8_t unused[8];
    uint64_t id;
};

#pragma pack(pop)

_Static_assert(sizeof(struct smb2_create) == 56 && sizeof(struct smb2_create_reply) == 88, "");
_Static_assert(sizeof(struct smb2_read) == 48 && sizeof(struct smb2_query_info) == 40, "");
_Static_assert(sizeof(struct file_id_full_directory_information) == 80, "");
