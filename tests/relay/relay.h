/* TCP connections carried over one simulated link. Single-threaded; times are in nanoseconds. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "census.h"
#include "habits.h"

enum side {
    CLIENT,
    SERVER,
    SIDES
};

/* The direction of the link that carries what one side sends. */
struct lane {
    GQueue in_flight; /* of packets, in the order of arrival */
    GQueue waiting;   /* of ends with more to send than the queue took; they take turns */
    int64_t busy_until;
    uint64_t bytes;
    uint64_t cut_after; /* bytes until the connection that sends the last is reset; 0 for never */
};

#define HALF_CLOSED_MAX 64

struct relay {
    int epoll;
    uint16_t server_port;

    double bytes_per_ns; /* 0 for no limit */
    int64_t round_trip;
    int64_t queue_time;
    struct lane lanes[SIDES];

    bool silent;
    bool spares_server; /* it gets an end of file in place of a reset */
    GQueue half_closed; /* those sockets */
    bool cuts_compounds;
    bool unrelates_compounds;
    uint32_t fatal_commands; /* a bit for each that resets its connection */
    int stall_command;
    unsigned stalls_left;
    unsigned session_limit; /* 0 for none */
    bool reset_extra;       /* reset connections over the limit, instead of refusing their login */
    struct habits habits;

    GQueue connections;
    unsigned sessions; /* connections within the limit */
    unsigned peak_sessions;
    unsigned peak_in_flight; /* requests about files, on one connection */
    unsigned total_connections;
    unsigned refused_connections;
    unsigned cuts;
    struct census census;
};

/* Takes over a client's socket. Its epoll events carry a pointer for relay_handle(). */
void relay_add(struct relay *relay, int client);
void relay_handle(struct relay *relay, void *pointer, uint32_t events);

/* Does what is due. Returns when to call it again, on CLOCK_MONOTONIC, or 0 if nothing waits. */
int64_t relay_advance(struct relay *relay);

/* These take the number of a connection, counted from 1, or 0 for all. */
void relay_reset(struct relay *relay, unsigned number);
void relay_stall(struct relay *relay, unsigned number);

/* Ends silence, all stalls and the trap, and delivers what they held back. */
void relay_resume(struct relay *relay);

/* Appends the counters as the members of a JSON object. */
void relay_describe(const struct relay *relay, GString *json);
