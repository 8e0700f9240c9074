/* The attributes of a file, as in [MS-FSCC] 2.6. */
#pragma once

#include "cifscache/attr.h"

#define DOS_READONLY 0x1
#define DOS_HIDDEN 0x2
#define DOS_SYSTEM 0x4
#define DOS_DIRECTORY 0x10
#define DOS_ARCHIVE 0x20
#define DOS_NORMAL 0x80 /* stands for none, because 0 means "leave them" */
#define DOS_SPARSE 0x200
#define DOS_REPARSE_POINT 0x400
#define DOS_COMPRESSED 0x800
#define DOS_OFFLINE 0x1000
#define DOS_RECALL_ON_OPEN 0x40000
#define DOS_RECALL_ON_DATA_ACCESS 0x400000

static inline bool dos_is_offline(uint32_t dos)
{
    return !(dos & DOS_DIRECTORY) &&
           dos & (DOS_OFFLINE | DOS_RECALL_ON_OPEN | DOS_RECALL_ON_DATA_ACCESS);
}

/* Corrects the attributes that a listing gave, by the DOS attributes of that entry. */
static inline void attr_take_listed_dos(struct attr *attr, uint32_t dos)
{
    attr->flags |= dos_is_offline(dos) ? ATTR_OFFLINE : 0;
    if (!(dos & DOS_REPARSE_POINT))
        return;
    /* A listing gives the id of a link, and a stat that of its target. */
    attr->id = 0;
    attr->flags |= attr->size || attr_is_directory(attr) ? 0 : ATTR_SPECIAL;
}
