#include "private.h"

#include <errno.h>

#include "cifscache/log.h"

void report_disk_error(struct cache *cache, const char *action, int error)
{
    cache->disk_errors++;
    log_seldom("cannot %s the cache in %s: %s", action, cache->folder.path, g_strerror(-error));
}

struct index *reader_begin(struct cache *cache)
{
    pthread_mutex_lock(&cache->reader_lock);
    struct index *reader = cache->reader;
    if (reader)
        index_run(reader, SQL("BEGIN"));
    else
        pthread_mutex_unlock(&cache->reader_lock);
    return reader;
}

bool reader_end(struct cache *cache)
{
    index_run(cache->reader, SQL("COMMIT"));
    int error = cache->reader->error;
    if (error)
        index_roll_back(cache->reader);
    /* Under the lock, so that it cannot hit the index that replaces this one. */
    if (error == -EUCLEAN)
        queue_request_reset(&cache->queue);
    pthread_mutex_unlock(&cache->reader_lock);
    if (error && error != -EUCLEAN)
        report_disk_error(cache, "read", error);
    return !error;
}

void reader_replace(struct cache *cache, struct index *reader)
{
    pthread_mutex_lock(&cache->reader_lock);
    index_close(cache->reader);
    cache->reader = reader;
    pthread_mutex_unlock(&cache->reader_lock);
}
