/* cifscachectl caches: what mounts have stored on this machine, whether or not they run. */
#include <errno.h>
#include <string.h>

#include "cifscache/cache_usage.h"
#include "cifscache/fs.h"
#include "cifscache/fs_admin.h"
#include "cifscache/state_file.h"
#include "copies.h"

/* The subfolders of one share and login. */
struct store {
    char *name;
    char *cache_dir; /* either may be NULL */
    char *state_dir;
    char *source;
    uint64_t bytes;
    uint64_t changes;
    bool is_mounted;
    bool has_salvage;
};

struct salvage {
    struct fs *fs;
    uint64_t ino;
    bool is_whole;
};

static void store_free(void *pointer)
{
    struct store *store = pointer;

    g_free(store->name);
    g_free(store->cache_dir);
    g_free(store->state_dir);
    g_free(store->source);
    g_free(store);
}

static bool has_entry(const char *folder, const char *name)
{
    return g_file_test(scratch(g_build_filename(folder, name, NULL)), G_FILE_TEST_EXISTS);
}

static void list_journals(struct store *store)
{
    g_autoptr(GArray) slots = store->state_dir ? journal_list_slots(store->state_dir, true) : NULL;

    store->changes = 0;
    for (unsigned i = 0; slots && i < slots->len; i++) {
        const struct journal_slot *slot = &g_array_index(slots, struct journal_slot, i);

        store->changes += slot->changes;
        store->is_mounted |= slot->is_in_use;
        store->has_salvage |= slot->has_salvage;
    }
}

static void add_state(GPtrArray *stores, const char *state_dir)
{
    struct store *store = g_new0(struct store, 1);
    struct share_note note;
    g_autofree char *cause = NULL;

    share_note_load(state_dir, &note, &cause);
    *store = (struct store){g_path_get_basename(state_dir), note.cache_dir, g_strdup(state_dir),
                            .source = note.source};
    if (store->cache_dir && !g_str_equal(scratch(g_path_get_basename(note.cache_dir)), store->name))
        g_clear_pointer(&store->cache_dir, g_free);
    g_ptr_array_add(stores, store);
}

/* Without a note, a cache goes with the state folder of its name. */
static void add_cache(GPtrArray *stores, const char *cache_dir)
{
    g_autofree char *name = g_path_get_basename(cache_dir);
    struct store *store = NULL;

    for (unsigned i = 0; i < stores->len; i++) {
        struct store *each = stores->pdata[i];

        if (!g_strcmp0(each->cache_dir, cache_dir))
            return;
        if (!each->cache_dir && g_str_equal(each->name, name))
            store = each;
    }
    if (!store) {
        g_ptr_array_add(stores, store = g_new0(struct store, 1));
        store->name = g_steal_pointer(&name);
    }
    store->cache_dir = g_strdup(cache_dir);
}

static void search(GPtrArray *stores, GHashTable *parents, bool for_caches)
{
    g_autoptr(GList) folders = g_hash_table_get_keys(parents);

    for (GList *link = folders; link; link = link->next) {
        g_autoptr(GDir) listing = g_dir_open(link->data, 0, NULL);

        for (const char *name; listing && (name = g_dir_read_name(listing));) {
            const char *folder = scratch(g_build_filename(link->data, name, NULL));

            if (subfolder_name_is_valid(name) && for_caches == has_entry(folder, "index"))
                (for_caches ? add_cache : add_state)(stores, folder);
        }
    }
}

static void add_parent(GHashTable *parents, const char *folder)
{
    char *real = realpath(folder, NULL);

    if (real)
        g_hash_table_add(parents, real);
}

static void add_parents_of_mounts(GHashTable *parents, struct targets *targets)
{
    targets_add_all(targets);
    for (unsigned i = 0; i < targets->list->len; i++) {
        g_autoptr(json_t) status = target_report(targets->list->pdata[i], "status", NULL);

        if (status) {
            add_parent(parents, scratch(g_path_get_dirname(raw_text_at(status, "cache.folder"))));
            add_parent(parents, scratch(g_path_get_dirname(raw_text_at(status, "journal.folder"))));
        }
    }
}

static int compare_stores(const void *a, const void *b)
{
    return strcmp((*(struct store *const *)a)->name, (*(struct store *const *)b)->name);
}

/* An operand is either the name of a store, or a folder to look in instead of the usual ones. */
static GPtrArray *find_stores(struct invocation *invocation, GPtrArray *names)
{
    g_autoptr(GHashTable) parents = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL);
    g_autoptr(GPtrArray) stores = g_ptr_array_new_with_free_func(store_free);

    for (char **operand = invocation->operands; *operand; operand++) {
        if (subfolder_name_is_valid(*operand))
            g_ptr_array_add(names, *operand);
        else if (g_file_test(*operand, G_FILE_TEST_IS_DIR))
            add_parent(parents, *operand);
        else
            return complain("%s is neither a folder nor the name of a cache", *operand), NULL;
    }
    if (!g_hash_table_size(parents)) {
        add_parent(parents, scratch(config_default_cache_dir()));
        add_parent(parents, scratch(config_default_state_dir()));
        add_parents_of_mounts(parents, &invocation->targets);
    }
    search(stores, parents, false);
    search(stores, parents, true);
    for (unsigned i = stores->len; i--;) {
        struct store *store = stores->pdata[i];

        if (names->len &&
            !g_ptr_array_find_with_equal_func(names, store->name, g_str_equal, NULL)) {
            g_ptr_array_remove_index(stores, i);
            continue;
        }
        store->bytes = store->cache_dir ? cache_usage(store->cache_dir, &store->is_mounted) : 0;
        list_journals(store);
    }
    g_ptr_array_sort(stores, compare_stores);
    return g_steal_pointer(&stores);
}

static const char *valid(const char *text)
{
    return text ? scratch(g_utf8_make_valid(text, -1)) : NULL;
}

static json_t *describe(const struct store *store)
{
    return json_pack("{ss ss? sb sI sI ss? ss?}", "name", valid(store->name), "source",
                     valid(store->source), "mounted", store->is_mounted, "size",
                     (json_int_t)store->bytes, "pending_changes", (json_int_t)store->changes,
                     "cache_folder", valid(store->cache_dir), "state_folder",
                     valid(store->state_dir));
}

static void print_store(const struct store *store)
{
    const char *changes = format("%s waiting", count_of(store->changes, "change"));

    printf("%s  %s\n", styled(BOLD, shown(store->name)), store->is_mounted ? "mounted" : "");
    if (store->source)
        puts(status_row("Share", shown(store->source)));
    puts(status_row("Cache", size_text((double)store->bytes)));
    puts(status_row("Uploads", store->changes ? styled(YELLOW, changes) : "none waiting"));
    if (store->changes && !store->is_mounted) {
        puts(status_row("Send", format("mount the share with -o adopt=%s", shown(store->name))));
        puts(status_row("or save", format("caches --export DEST %s", shown(store->name))));
    }
}

static void print_stores(const struct invocation *invocation, const GPtrArray *stores)
{
    g_autoptr(json_t) all = json_array();

    for (unsigned i = 0; i < stores->len; i++) {
        json_array_append_new(all, describe(stores->pdata[i]));
        if (!invocation->json)
            print_store(stores->pdata[i]);
    }
    if (invocation->json)
        print_json(all, false);
    else if (!stores->len)
        puts("No caches.");
}

static int write_to(void *context, int fd)
{
    struct salvage *salvage = context;

    return fs_salvage(salvage->fs, salvage->ino, fd, &salvage->is_whole);
}

static void copy_pending(struct fs *fs, struct copies *copies)
{
    g_autoptr(GArray) files = fs_list_pending(fs, "");

    for (unsigned i = 0; i < files->len; i++) {
        const struct fs_pending_file *file = &g_array_index(files, struct fs_pending_file, i);
        struct salvage salvage = {fs, file->ino, true};
        const struct original original = {file->path,
                                          file->link,
                                          attr_is_directory(&file->attr),
                                          ticks_to_timespec(file->attr.mtime),
                                          file->attr.size,
                                          write_to,
                                          &salvage};

        if (copies_add(copies, file->path, &original) && !salvage.is_whole)
            copies->is_complete = complain(
                "%s: the copy has our edits, and zeros for what only the server has", file->path);
        scratch_clear();
    }
}

/* The filesystem lays the journal over the cache, as for a mount. */
static void export_journal(const struct store *store, const char *journal_dir,
                           const char *cache_dir, struct copies *copies)
{
    struct config *config = config_new();
    g_autofree char *cause = NULL;
    struct fs *fs;

    config->source = g_strdup(store->name);
    config->cache_dir = g_strdup(cache_dir);
    config->state_dir = g_strdup(store->state_dir);
    config->journal_dir = g_strdup(journal_dir);
    config->cache_size = config->journal_size = INT64_MAX;
    config->min_free_percent = 0;
    config->mfsymlinks = true;
    if (fs_new_serverless(config, &fs, &cause)) {
        copies->is_complete = complain("%s", cause);
    } else {
        copy_pending(fs, copies);
        fs_free(fs);
    }
    config_free(config);
}

/* Locking or opening a cache makes its folder, so a store that has none borrows an empty one. */
static char *cache_dir_of(const struct store *store)
{
    return store->cache_dir ? g_strdup(store->cache_dir)
                            : g_build_filename(store->state_dir, "no-cache", NULL);
}

static bool export_store(const struct invocation *invocation, const struct store *store)
{
    g_autoptr(GArray) slots = store->state_dir ? journal_list_slots(store->state_dir, false) : NULL;
    g_autoptr(json_t) made = json_array();
    g_autofree char *cache_dir = cache_dir_of(store);
    struct copies copies = {invocation->destination, made, true};

    if (store->is_mounted)
        return complain("%s is mounted; use cifscachectl export", store->name);
    log_set_level(LEVEL_ERROR);
    for (unsigned i = 0; slots && i < slots->len; i++) {
        const struct journal_slot *slot = &g_array_index(slots, struct journal_slot, i);

        if (slot->changes)
            export_journal(store, slot->directory, cache_dir, &copies);
    }
    copies_finish(&copies, invocation);
    return copies.is_complete;
}

struct removal {
    struct store *store;
    uint64_t exported; /* changes */
};

static bool may_go(void *context)
{
    const struct removal *removal = context;
    struct store *store = removal->store;

    list_journals(store);
    if (store->is_mounted)
        return complain("%s is mounted", store->name);
    if (store->has_salvage)
        return complain("%s holds the remains of a damaged journal; see %s", store->name,
                        store->state_dir);
    if (store->changes > removal->exported)
        return complain("%s holds the only copy of %s; send them, or add --export DEST",
                        store->name, count_of(store->changes, "change"));
    return true;
}

static bool remove_store(const struct invocation *invocation, struct store *store)
{
    struct removal removal = {store, invocation->destination ? store->changes : 0};
    g_autofree char *cache_dir = cache_dir_of(store);

    if (!may_go(&removal))
        return false;
    /* Its changes may be in a state folder that was not searched, and need the cached blocks. */
    if (!store->state_dir)
        return complain("%s: name its state_dir too, which may hold changes", store->name);

    int error = cache_remove(cache_dir, store->state_dir, may_go, &removal);
    if (error)
        return error != -ECANCELED &&
               complain("cannot remove %s: %s", store->name,
                        error == -EBUSY ? "it is mounted" : error_text(error));
    if (!invocation->quiet && !invocation->json)
        printf("Removed %s, %s\n", shown(store->name), size_text((double)store->bytes));
    return true;
}

bool run_caches(struct invocation *invocation)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    g_autoptr(GPtrArray) stores = find_stores(invocation, names);

    if (!stores)
        return false;
    if (names->len && !stores->len)
        return complain("there is no cache %s", (const char *)names->pdata[0]);
    if (!invocation->destination && !invocation->removes) {
        print_stores(invocation, stores);
        return true;
    }
    if (names->len != 1 || stores->len != 1)
        return complain("name one cache, and its folder if several have that name");
    return (!invocation->destination || export_store(invocation, stores->pdata[0])) &&
           (!invocation->removes || remove_store(invocation, stores->pdata[0]));
}

json_t *find_stranded(const json_t *status)
{
    g_autofree char *parent = g_path_get_dirname(raw_text_at(status, "journal.folder"));
    g_autoptr(GDir) listing = g_dir_open(parent, 0, NULL);
    json_t *stranded = json_array();

    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *state_dir = g_build_filename(parent, name, NULL);
        g_autoptr(GArray) slots = NULL;
        uint64_t changes = 0;

        if (subfolder_name_is_valid(name) &&
            state_is_of_share(state_dir, raw_text_at(status, "source")))
            slots = journal_list_slots(state_dir, false);
        for (unsigned i = 0; slots && i < slots->len; i++)
            changes += g_array_index(slots, struct journal_slot, i).changes;
        if (changes)
            json_array_append_new(stranded, json_pack("{ss sI}", "name", valid(name),
                                                      "pending_changes", (json_int_t)changes));
    }
    return stranded;
}
