#include "private.h"

#include <errno.h>

#include "cifscache/log.h"

void report_disk_error(struct store *store, const char *action, int error)
{
    store->disk_errors++;
    log_seldom("cannot %s the cache in %s: %s", action, store->folder.path, g_strerror(-error));
}

struct index *reader_begin(struct store *store)
{
    pthread_mutex_lock(&store->reader_lock);
    struct index *reader = store->reader;
    if (reader)
        index_run(reader, SQL("BEGIN"));
    else
        pthread_mutex_unlock(&store->reader_lock);
    return reader;
}

bool reader_end(struct store *store)
{
    index_run(store->reader, SQL("COMMIT"));
    int error = store->reader->error;
    if (error)
        index_roll_back(store->reader);
    /* Under the lock, so that it cannot hit the index that replaces this one. */
    if (error == -EUCLEAN)
        queue_request_reset(&store->queue);
    pthread_mutex_unlock(&store->reader_lock);
    if (error && error != -EUCLEAN)
        report_disk_error(store, "read", error);
    return !error;
}

void reader_replace(struct store *store, struct index *reader)
{
    pthread_mutex_lock(&store->reader_lock);
    index_close(store->reader);
    store->reader = reader;
    pthread_mutex_unlock(&store->reader_lock);
}
