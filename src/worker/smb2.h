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
    SMB2_WRITE = 9,
    SMB2_QUERY_DIRECTORY = 14,
    SMB2_QUERY_INFO = 16,
    SMB2_SET_INFO = 17,
};

#define ACCESS_READ_DATA 0x1 /* of a directory: list it */
#define ACCESS_WRITE_DATA 0x2
#define ACCESS_APPEND_DATA 0x4
#define ACCESS_READ_ATTRIBUTES 0x80
#define ACCESS_WRITE_ATTRIBUTES 0x100
#define SHARE_READ_WRITE 0x3
#define SHARE_ALL 0x7
#define DISPOSITION_OPEN 1
#define DISPOSITION_CREATE 2
#define IMPERSONATE 2
#define MUST_BE_DIRECTORY 0x1
#define MUST_BE_FILE 0x40
#define CLOSE_WITH_ATTRIBUTES 0x1

#define INFO_OF_FILE 1
#define FILE_BASIC_INFORMATION 4
#define FILE_ALL_INFORMATION 18
#define FILE_END_OF_FILE_INFORMATION 20
#define FILE_ID_FULL_DIRECTORY_INFORMATION 38

#define DOS_READONLY 0x1
#define DOS_DIRECTORY 0x10
#define DOS_NORMAL 0x80 /* stands for none, because 0 means "leave them" */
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

/* To either query. */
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
_Static_assert(sizeof(struct smb2_write) == 48 && sizeof(struct smb2_set_info) == 32, "");
_Static_assert(sizeof(struct smb2_close_reply) == 60, "");
