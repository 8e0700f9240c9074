#include "corrupt.h"

#define EVERY_COMMAND SMB2_COMMANDS

static const struct place {
    unsigned command;
    unsigned at; /* in the body */
    unsigned width;
    bool is_offset; /* so that a small value is as wrong as a large one */
} places[] = {
    {EVERY_COMMAND, 0, 2, false}, /* the size of the structure */
    {CREATE, 80, 4, true},        /* its contexts */
    {CREATE, 84, 4, false},
    {CREATE, 88, 4, true}, /* the first context's successor, name and data */
    {CREATE, 92, 2, true},
    {CREATE, 94, 2, false},
    {CREATE, 98, 2, true},
    {CREATE, 100, 4, false},
    {READ, 2, 1, true},
    {READ, 4, 4, false},
    {WRITE, 4, 4, false},
    {QUERY_DIRECTORY, 2, 2, true},
    {QUERY_DIRECTORY, 4, 4, false},
    {QUERY_DIRECTORY, 8, 4, true}, /* the first entry's successor and name */
    {QUERY_DIRECTORY, 68, 4, false},
    {CHANGE_NOTIFY, 2, 2, true},
    {CHANGE_NOTIFY, 4, 4, false},
    {CHANGE_NOTIFY, 8, 4, true}, /* the first event's successor and name */
    {CHANGE_NOTIFY, 16, 4, false},
    {QUERY_INFO, 2, 2, true},
    {QUERY_INFO, 4, 4, false},
};

static uint64_t impossible_value(GRand *random, const struct place *place, uint64_t bound)
{
    uint64_t largest = (UINT64_C(1) << 8 * place->width) - 1;
    uint64_t little = g_rand_int_range(random, 1, 8);

    switch (g_rand_int_range(random, 0, place->is_offset ? 4 : 3)) {
    case 0:
        return MIN(bound + little, largest);
    case 1:
        return largest + 1 - little;
    case 2:
        return largest / 2 + little;
    default:
        return little;
    }
}

bool corrupt_reply(GRand *random, uint8_t *reply, size_t size)
{
    const struct place *chosen = NULL;
    unsigned command = command_of(reply);
    int candidates = 0;

    if (field(reply, AT_STATUS) || (!is_about_files(command) && command != CHANGE_NOTIFY))
        return false;
    for (const struct place *place = places; place < places + G_N_ELEMENTS(places); place++)
        if ((place->command == command || place->command == EVERY_COMMAND) &&
            SMB2_HEADER + place->at + place->width <= size &&
            !g_rand_int_range(random, 0, ++candidates))
            chosen = place;
    if (!chosen)
        return false;

    size_t at = SMB2_HEADER + chosen->at;
    uint64_t bound = MAX(size, get_field(reply, at, chosen->width));

    set_field(reply, at, chosen->width, impossible_value(random, chosen, bound));
    return true;
}
