/* A snapshot of the filesystem for reports. */
#include "private.h"

#define TRAFFIC_PERIOD (2 * SECOND)
#define TRAFFIC_FILES_MAX 4096
#define BUSY_FILES_LISTED 20

struct traffic {
    uint64_t ino;
    uint64_t bytes;
};

struct traffic_log {
    GHashTable *periods[2]; /* of struct traffic, in this period and the last */
    usec_t since;
};

void traffic_start(struct fs *fs)
{
    fs->traffic = g_new0(struct traffic_log, 1);
    for (size_t i = 0; i < G_N_ELEMENTS(fs->traffic->periods); i++)
        fs->traffic->periods[i] = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
}

void traffic_free(struct fs *fs)
{
    for (size_t i = 0; i < G_N_ELEMENTS(fs->traffic->periods); i++)
        g_hash_table_unref(fs->traffic->periods[i]);
    g_free(fs->traffic);
}

static void rotate_traffic(struct fs *fs)
{
    usec_t age = clock_now() - fs->traffic->since;

    if (age < TRAFFIC_PERIOD)
        return;

    GHashTable *oldest = fs->traffic->periods[1];
    fs->traffic->periods[1] = fs->traffic->periods[0];
    fs->traffic->periods[0] = oldest;
    g_hash_table_remove_all(oldest);
    if (age >= 2 * TRAFFIC_PERIOD)
        g_hash_table_remove_all(fs->traffic->periods[1]);
    fs->traffic->since += age;
}

void count_traffic(struct fs *fs, const struct node *node, uint64_t bytes)
{
    rotate_traffic(fs);

    struct traffic *traffic = g_hash_table_lookup(fs->traffic->periods[0], &node->ino);
    if (!traffic) {
        if (g_hash_table_size(fs->traffic->periods[0]) >= TRAFFIC_FILES_MAX)
            return;
        traffic = g_new0(struct traffic, 1);
        traffic->ino = node->ino;
        g_hash_table_add(fs->traffic->periods[0], traffic);
    }
    traffic->bytes += bytes;
}

static int compare_traffic(const void *a, const void *b)
{
    uint64_t first = ((const struct traffic *)a)->bytes;
    uint64_t second = ((const struct traffic *)b)->bytes;

    return (first < second) - (first > second);
}

static void clear_busy_file(void *file)
{
    g_free(((struct fs_busy_file *)file)->path);
}

static GArray *busy_files(struct fs *fs)
{
    g_autoptr(GArray) totals = g_array_new(FALSE, FALSE, sizeof(struct traffic));
    GArray *files = g_array_new(FALSE, FALSE, sizeof(struct fs_busy_file));

    rotate_traffic(fs);
    for (int period = 0; period < 2; period++) {
        g_autoptr(GList) counted = g_hash_table_get_keys(fs->traffic->periods[period]);

        for (GList *link = counted; link; link = link->next) {
            struct traffic total = *(struct traffic *)link->data;
            const struct traffic *other =
                g_hash_table_lookup(fs->traffic->periods[!period], &total.ino);

            total.bytes += other ? other->bytes : 0;
            if (!other || period == 0)
                g_array_append_val(totals, total);
        }
    }
    g_array_sort(totals, compare_traffic);
    g_array_set_clear_func(files, clear_busy_file);
    for (unsigned i = 0; i < totals->len && files->len < BUSY_FILES_LISTED; i++) {
        const struct traffic *total = &g_array_index(totals, struct traffic, i);
        const struct node *node = node_get(fs, total->ino);

        if (node_is_live(node) && !node->hidden)
            g_array_append_vals(files, &(struct fs_busy_file){node_path(node), total->bytes}, 1);
    }
    return files;
}

void fs_status(struct fs *fs, struct fs_status *status)
{
    remote_status(fs->remote, &status->remote);
    cache_status(fs->cache, &status->cache);
    journal_status(fs->journal, &status->journal);
    status->profile = &fs->profile;

    LOCKED(fs);
    status->counters = fs->counters;
    status->inodes = tree_count_nodes(fs);
    changes_describe(fs, status);
    through_describe(fs, status);
    status->busy_files = busy_files(fs);
    status->pins = pins_describe(fs);
}

void fs_status_clear(struct fs_status *status)
{
    g_array_unref(status->problems);
    g_array_unref(status->busy_files);
    g_array_unref(status->pins);
}
