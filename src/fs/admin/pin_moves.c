/*
 * Pins follow renames. An editor saves by moving the old file aside, so the pin of a file goes back
 * if its name is soon in use again.
 */
#include "pins.h"

#define SAVE_TAKES (10 * SECOND)
#define LEFT_MAX 1000

struct move {
    char *from;
    char *to;
    usec_t time;
};

static struct move *move_new(const char *from, const char *to)
{
    return g_memdup2(&(struct move){g_strdup(from), g_strdup(to), clock_now()},
                     sizeof(struct move));
}

static void move_free(void *pointer)
{
    struct move *move = pointer;

    g_free(move->from);
    g_free(move->to);
    g_free(move);
}

void moves_start(struct pins *pins)
{
    pins->left = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, move_free);
}

void moves_free(struct pins *pins)
{
    g_queue_clear_full(&pins->moves, move_free);
    g_hash_table_unref(pins->left);
}

/* NULL if the move concerns no pin. One that ends up within another pin needs none of its own. */
static GPtrArray *pins_after(const struct fs *fs, const struct move *move)
{
    const struct pins *pins = fs->pins;
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    bool has_moved = false;

    for (unsigned i = 0; i < pins->paths->len; i++) {
        const char *pin = pins->paths->pdata[i];
        const char *rest = profile_path_below(&fs->profile, pin, move->from);
        g_autofree char *path = rest ? g_strconcat(move->to, rest, NULL) : g_strdup(pin);
        const char *cover = rest ? pin_over(pins, path) : NULL;

        has_moved |= rest != NULL;
        if (!cover || cover == pin || !profile_path_below(&fs->profile, path, cover))
            g_ptr_array_add(paths, g_steal_pointer(&path));
    }
    return has_moved ? g_steal_pointer(&paths) : NULL;
}

static bool go_on(G_GNUC_UNUSED struct fs_job *job)
{
    return true;
}

static void ignore(G_GNUC_UNUSED struct fs_job *job, G_GNUC_UNUSED const char *path,
                   G_GNUC_UNUSED int error)
{
}

static void apply_moves(void *argument)
{
    struct fs *fs = argument;
    struct pins *pins = fs->pins;
    struct fs_job job = {go_on, ignore, NULL, {0}};
    struct traversal traversal;

    LOCKED(fs);
    if (pins_take_turn_for_command(fs, &job))
        return;
    for (struct move *move; (move = g_queue_pop_head(&pins->moves)); move_free(move)) {
        GPtrArray *paths = pins_after(fs, move);

        if (paths && !pins_replace(fs, paths)) {
            pins->is_audited = false;
            pins_note_change(fs, NULL, NULL);
        }
        traversal_start(&traversal, fs, &job, TRAVERSAL_CACHE);
        if (!pin_over(pins, move->to) && node_load_path(fs, move->to))
            pins_release(&traversal, (char *[]){move->to, NULL});
    }
    pins->is_moving = false;
    pins_end_turn(fs);
}

static void queue_move(struct fs *fs, const char *from, const char *to)
{
    g_queue_push_tail(&fs->pins->moves, move_new(from, to));
    if (!fs->pins->is_moving && !fs->ending)
        tasks_add(fs->tasks, apply_moves, fs);
    fs->pins->is_moving = true;
}

static bool concerns_pins(const struct pins *pins, const char *from, const char *to)
{
    for (unsigned i = 0; i < pins->paths->len; i++) {
        if (path_below(pins->paths->pdata[i], from))
            return true;
    }
    return pins->is_moving || (pin_over(pins, from) && !pin_over(pins, to));
}

void pins_note_move(struct fs *fs, const char *from, const char *to, bool is_directory)
{
    struct pins *pins = fs->pins;
    g_autofree char *folded = name_fold(to);
    const struct move *left = g_hash_table_lookup(pins->left, folded);

    if (from && concerns_pins(pins, from, to))
        queue_move(fs, from, to);
    if (left && clock_now() - left->time < SAVE_TAKES && !(from && g_str_equal(from, left->to)))
        queue_move(fs, left->to, to);
    g_hash_table_remove(pins->left, folded);
    if (g_hash_table_size(pins->left) >= LEFT_MAX)
        g_hash_table_remove_all(pins->left);

    const char *pin = from && !is_directory ? pin_over(pins, from) : NULL;
    if (pin && name_equal_folded(pin, from))
        g_hash_table_insert(pins->left, name_fold(from), move_new(from, to));
}

bool pins_exist(const struct fs *fs)
{
    return fs->pins->paths->len;
}
