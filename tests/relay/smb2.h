/* The layout of SMB2 messages, as far as the relay looks into them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define FRAME_PREFIX 4
#define SMB2_HEADER 64
#define SMB2_COMMANDS 19
#define CREATE_REPLY 88 /* the fixed part of its body */
#define CONTEXT_HEADER 16
#define FILE_RENAME_INFORMATION 10
#define ATTRIBUTE_DIRECTORY 0x10

/* Offsets in a message. */
enum {
    AT_STATUS = 8,
    AT_COMMAND = 12,
    AT_CREDITS = 14,
    AT_FLAGS = 16,
    AT_NEXT = 20,
    AT_MESSAGE_ID = 24,
    AT_ASYNC_ID = 32
};

enum {
    NEGOTIATE = 0,
    SESSION_SETUP = 1,
    CREATE = 5,
    CLOSE = 6,
    FLUSH = 7,
    READ = 8,
    WRITE = 9,
    LOCK = 10,
    IOCTL = 11,
    ECHO = 13,
    QUERY_DIRECTORY = 14,
    CHANGE_NOTIFY = 15,
    QUERY_INFO = 16,
    SET_INFO = 17
};
enum {
    FLAG_REPLY = 1,
    FLAG_ASYNC = 2,
    FLAG_RELATED = 4,
    FLAG_SIGNED = 8
};
enum {
    MAGIC_ENCRYPTED = 0xfd,
    MAGIC_SMB2 = 0xfe,
    MAGIC_SMB1 = 0xff
};

#define STATUS_PENDING 0x103U
#define STATUS_STOPPED_ON_SYMLINK 0x8000002dU
#define STATUS_NOT_SUPPORTED 0xc00000bbU
#define STATUS_SERVER_UNAVAILABLE 0xc0000466U
#define STATUS_FILE_NOT_AVAILABLE 0xc0000467U
#define STATUS_MORE_PROCESSING_REQUIRED 0xc0000016U
#define STATUS_REQUEST_NOT_ACCEPTED 0xc00000d0U
#define STATUS_ACCESS_DENIED 0xC0000022
#define STATUS_INTERNAL_ERROR 0xc00000e5U

static inline uint64_t get_field(const uint8_t *message, size_t offset, size_t width)
{
    uint64_t value = 0;

    while (width--)
        value = value << 8 | message[offset + width];
    return value;
}

static inline void set_field(uint8_t *message, size_t offset, size_t width, uint64_t value)
{
    for (size_t i = 0; i < width; i++, value >>= 8)
        message[offset + i] = (uint8_t)value;
}

static inline uint32_t field(const uint8_t *message, size_t offset)
{
    return (uint32_t)get_field(message, offset, 4);
}

static inline unsigned command_of(const uint8_t *message)
{
    return (unsigned)get_field(message, AT_COMMAND, 2);
}

/* The bytes that follow a frame's prefix. */
static inline size_t frame_length(const uint8_t *prefix)
{
    return (size_t)prefix[1] << 16 | (size_t)prefix[2] << 8 | prefix[3];
}

/* False for the commands that log in and out, probe, and keep the watch. */
static inline bool is_about_files(unsigned command)
{
    return (command >= CREATE && command <= LOCK) || command == QUERY_DIRECTORY ||
           command == QUERY_INFO || command == SET_INFO;
}
