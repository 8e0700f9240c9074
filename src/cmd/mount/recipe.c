#include "recipe.h"

#include "cifscache/options.h"
#include "cifscache/seqpacket.h"

/* The source, the mount point, `sloppy`, the lists with their folders, and what is resolved. */
#define RECIPE_TYPE "(ayaybaayaaya{sv})"
#define RECIPE_FORMAT "(^ay^ayb^aay^aay@a{sv})"

struct recipe *recipe_new(void)
{
    struct recipe *recipe = g_new0(struct recipe, 1);

    recipe->lists = g_ptr_array_new_with_free_func((GDestroyNotify)secret_free);
    recipe->folders = g_ptr_array_new_with_free_func(g_free);
    return recipe;
}

void recipe_free(struct recipe *recipe)
{
    g_free(recipe->source);
    g_free(recipe->mount_point);
    g_ptr_array_unref(recipe->lists);
    g_ptr_array_unref(recipe->folders);
    g_clear_pointer(&recipe->resolved, g_variant_unref);
    g_free(recipe);
}

/* The same list again only moves to the end, so that a daily remount adds nothing. */
void recipe_add_list(struct recipe *recipe, const char *list, const char *folder)
{
    guint index;

    if (g_ptr_array_find_with_equal_func(recipe->lists, list, g_str_equal, &index)) {
        g_ptr_array_remove_index(recipe->lists, index);
        g_ptr_array_remove_index(recipe->folders, index);
    }
    g_ptr_array_add(recipe->lists, g_strdup(list));
    g_ptr_array_add(recipe->folders, g_strdup(folder));
}

static void put_text(GVariantDict *resolved, const char *key, const char *text)
{
    if (text)
        g_variant_dict_insert(resolved, key, "^ay", text);
}

int recipe_save(struct recipe *recipe, const struct config *config, const char *journal_folder)
{
    g_auto(GVariantDict) resolved = G_VARIANT_DICT_INIT(NULL);

    put_text(&resolved, "username", config->login.username);
    put_text(&resolved, "password", config->login.password);
    put_text(&resolved, "domain", config->login.domain);
    put_text(&resolved, "credentials", config->credentials_file);
    put_text(&resolved, "tickets", config->ticket_cache);
    put_text(&resolved, "journal", journal_folder);
    g_variant_dict_insert(&resolved, "username_is_fixed", "b", config->username_is_fixed);
    g_variant_dict_insert(&resolved, "domain_is_fixed", "b", config->domain_is_fixed);
    g_variant_dict_insert(&resolved, "foreground", "b", config->foreground);
    g_variant_dict_insert(&resolved, "ids", "(uuu)", config->uid, config->gid, config->cruid);

    GVariant *parts[] = {
        g_variant_new_bytestring(recipe->source),
        g_variant_new_bytestring(config->mount_point),
        g_variant_new_boolean(recipe->sloppy),
        g_variant_new_bytestring_array((const char *const *)recipe->lists->pdata,
                                       recipe->lists->len),
        g_variant_new_bytestring_array((const char *const *)recipe->folders->pdata,
                                       recipe->folders->len),
        g_variant_dict_end(&resolved),
    };
    return variant_to_descriptor(g_variant_new_tuple(parts, G_N_ELEMENTS(parts)));
}

struct recipe *recipe_load(int fd)
{
    g_autoptr(GVariant) saved = variant_from_descriptor(fd, RECIPE_TYPE);
    struct recipe *recipe = recipe_new();
    g_auto(GStrv) lists = NULL;
    g_auto(GStrv) folders = NULL;
    gboolean sloppy;

    g_variant_get(saved, RECIPE_FORMAT, &recipe->source, &recipe->mount_point, &sloppy, &lists,
                  &folders, &recipe->resolved);
    recipe->sloppy = sloppy;
    for (size_t i = 0; lists[i] && folders[i]; i++)
        recipe_add_list(recipe, lists[i], folders[i]);
    return recipe;
}

static void take_text(const struct recipe *recipe, const char *key, char **text)
{
    char *resolved;

    if (g_variant_lookup(recipe->resolved, key, "^ay", &resolved)) {
        secret_free(*text);
        *text = resolved;
    }
}

static bool resolved_flag(const struct recipe *recipe, const char *key)
{
    gboolean value = false;

    g_variant_lookup(recipe->resolved, key, "b", &value);
    return value;
}

static void take_resolved(const struct recipe *recipe, struct options *options)
{
    struct config *config = options->config;
    struct login current;

    take_text(recipe, "username", &config->login.username);
    take_text(recipe, "password", &config->login.password);
    take_text(recipe, "domain", &config->login.domain);
    take_text(recipe, "credentials", &config->credentials_file);
    take_text(recipe, "tickets", &config->ticket_cache);
    take_text(recipe, "journal", &config->journal_dir);
    config->username_is_fixed = resolved_flag(recipe, "username_is_fixed");
    config->domain_is_fixed = resolved_flag(recipe, "domain_is_fixed");
    config->foreground = resolved_flag(recipe, "foreground");
    options->has_password = true;

    /* The password may have changed since the mount, and the old one could lock the account. */
    config_current_login(config, &current);
    if (g_str_equal(current.username, config->login.username)) {
        secret_free(config->login.password);
        config->login.password = g_steal_pointer(&current.password);
    }
    login_clear(&current);
}

int recipe_follow(struct recipe *recipe, const struct restart_order *order, struct config *config,
                  char **cause)
{
    struct options options = {config, .sloppy = recipe->sloppy, .is_inherited = true};
    bool has_list = order && order->options;
    int error = options_set_source(&options, recipe->source, cause);

    if (has_list && order->replaces) {
        g_ptr_array_set_size(recipe->lists, 0);
        g_ptr_array_set_size(recipe->folders, 0);
    }
    for (unsigned i = 0; !error && i < recipe->lists->len; i++) {
        options.folder = recipe->folders->pdata[i];
        error = options_parse(&options, recipe->lists->pdata[i], cause);
    }
    take_resolved(recipe, &options);
    if (has_list && order->replaces)
        g_clear_pointer(&config->credentials_file, g_free);
    else /* They stand even if the directory service no longer knows their names. */
        g_variant_lookup(recipe->resolved, "ids", "(uuu)", &config->uid, &config->gid,
                         &config->cruid);
    if (!error && has_list) {
        options.folder = order->folder;
        options.is_inherited = false;
        error = options_parse(&options, order->options, cause);
        recipe_add_list(recipe, order->options, order->folder);
    }
    return error ? error : options_finish(&options, recipe->mount_point, cause);
}
