/* cifscachectl ls: which parts of each file are cached. */
#include <string.h>

#include "commands.h"

#define BAR_CELLS 16
#define NAME_COLUMN (BAR_CELLS + 17)

/* Each cell stands for an equal part of the file, and is as high as that part is cached. */
static const char *range_bar(const char *map)
{
    static const char *const heights[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇"};
    size_t digits = strlen(map) / BAR_CELLS;
    GString *bar = g_string_new(NULL);

    for (size_t cell = 0; cell < BAR_CELLS; cell++) {
        size_t sum = 0;

        for (size_t i = 0; i < digits; i++)
            sum += MAX(g_ascii_digit_value(map[cell * digits + i]), 0);
        if (!sum)
            g_string_append(bar, styled(DIM, symbol("·", ".")));
        else if (sum == 9 * digits)
            g_string_append(bar, styled(GREEN, symbol("█", "#")));
        else
            g_string_append(bar, styled(GREEN, symbol(heights[sum * 7 / (9 * digits)], "+")));
    }
    return scratch(g_string_free(bar, FALSE));
}

static void print_file(const json_t *file)
{
    double size = number_at(file, "size");
    bool is_directory = flag_at(file, "directory");
    const char *pinned = flag_at(file, "pinned") ? "  pinned" : "";
    const char *pending = flag_at(file, "pending") ? "  to upload" : "";
    unsigned taken = NAME_COLUMN + strlen(pinned) + strlen(pending) + 1;
    const char *name = shortened(format("%s%s", text_at(file, "name"), is_directory ? "/" : ""),
                                 MAX(screen_columns(stdout), taken + 12) - taken);

    if (is_directory)
        printf("%*s%s", NAME_COLUMN, "", styled(BOLD, name));
    else if (size > 0)
        printf("%s %3u%% %9s  %s", range_bar(raw_text_at(file, "map")),
               percent_of(number_at(file, "cached"), size), size_text(size), name);
    else
        printf("%*s  %s", NAME_COLUMN - 2, "empty", name);
    printf("%s%s\n", *pinned ? styled(CYAN, pinned) : "", *pending ? styled(YELLOW, pending) : "");
}

static int folders_then_names(const void *first, const void *second)
{
    const json_t *a = *(const json_t *const *)first;
    const json_t *b = *(const json_t *const *)second;
    int order = flag_at(b, "directory") - flag_at(a, "directory");

    return order ? order : strverscmp(raw_text_at(a, "name"), raw_text_at(b, "name"));
}

static void print_files(const json_t *files)
{
    g_autoptr(GPtrArray) sorted = g_ptr_array_new();
    double size = 0;
    double cached = 0;
    uint64_t count = 0;

    for (size_t i = 0; i < json_array_size(files); i++)
        g_ptr_array_add(sorted, json_array_get(files, i));
    g_ptr_array_sort(sorted, folders_then_names);
    for (unsigned i = 0; i < sorted->len; i++) {
        const json_t *file = sorted->pdata[i];

        print_file(file);
        scratch_clear();
        if (!flag_at(file, "directory")) {
            size += number_at(file, "size");
            cached += number_at(file, "cached");
            count++;
        }
    }
    if (count > 1)
        puts(styled(DIM,
                    format("%*u%% %9s  in %s, %s cached", BAR_CELLS + 4, percent_of(cached, size),
                           size_text(size), count_of(count, "file"), size_text(cached))));
}

bool run_ls(struct invocation *invocation)
{
    struct target *target = invocation->targets.list->pdata[0];
    g_autoptr(json_t) files = target_report(target, "ls", target_path(target));

    if (files && invocation->json)
        print_json(files, false);
    else if (files)
        print_files(files);
    return files;
}
