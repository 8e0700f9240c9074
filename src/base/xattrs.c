#include "cifscache/xattrs.h"

#include <string.h>

bool xattr_name_is_valid(const char *name)
{
    for (const char *each = name; *each; each++) {
        if (!g_ascii_isprint(*each) || strchr("\"*+,/:;<=>?[\\]|", *each))
            return false;
    }
    return *name && strlen(name) <= XATTR_NAME_BYTES_MAX;
}

GVariant *xattrs_from_bytes(const void *bytes, size_t length)
{
    g_autoptr(GBytes) copy = g_bytes_new(bytes, length);
    g_autoptr(GVariant) given =
        g_variant_ref_sink(g_variant_new_from_bytes(XATTRS_TYPE, copy, false));

    return g_variant_get_normal_form(given);
}

GBytes *xattrs_find(GVariant *xattrs, const char *name)
{
    GBytes *found = NULL;

    /* A server's own disk may have two spellings, and then the exact one counts. */
    for (size_t i = 0; xattrs && i < g_variant_n_children(xattrs); i++) {
        g_autoptr(GVariant) value = NULL;
        const char *each;

        g_variant_get_child(xattrs, i, "{&s@ay}", &each, &value);
        if (found ? g_str_equal(each, name) : !g_ascii_strcasecmp(each, name)) {
            g_clear_pointer(&found, g_bytes_unref);
            found = g_bytes_new(g_variant_get_data(value), g_variant_get_size(value));
        }
    }
    return found;
}

GVariant *xattrs_with(GVariant *xattrs, const char *name, GBytes *value)
{
    g_autofree char *spelling = NULL;
    GVariantBuilder builder;

    g_variant_builder_init(&builder, XATTRS_TYPE);
    for (size_t i = 0; xattrs && i < g_variant_n_children(xattrs); i++) {
        g_autoptr(GVariant) entry = g_variant_get_child_value(xattrs, i);
        const char *each;

        g_variant_get_child(entry, 0, "&s", &each);
        if (!spelling && !g_ascii_strcasecmp(each, name))
            spelling = g_strdup(each);
        else
            g_variant_builder_add_value(&builder, entry);
    }
    if (value)
        g_variant_builder_add(&builder, "{s@ay}", spelling ? spelling : name,
                              g_variant_new_fixed_array(G_VARIANT_TYPE_BYTE,
                                                        g_bytes_get_data(value, NULL),
                                                        g_bytes_get_size(value), 1));
    return g_variant_ref_sink(g_variant_builder_end(&builder));
}
