#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>

#include "cli/subcommand.h"
#include "store/check/log_walk.h"
#include "store/check/quote.h"
#include "store/checkpoint/file.h"
#include "store/keyspace/key_effects.h"
#include "store/keyspace/ledger.h"
#include "store/keyspace/value.h"
#include "store/keyspace/zset_changes.h"
#include "store/types/stream_entry.h"

enum { VALUE_QUOTED_BYTES = 64, FIELDS_SHOWN = 16 };

struct printer {
    struct buffer line;
    int status;
};

static void add_string(struct buffer *line, struct slice string)
{
    buffer_append(line, SLICE(" "));
    quote(line, string, VALUE_QUOTED_BYTES);
}

static void add_entry(struct buffer *line, const struct operands *operands)
{
    buffer_printf(line, " %" PRIu64 "-%" PRIu64, operands->numbers[0], operands->numbers[1]);
    struct fields_reader fields = fields_open(operands->strings[0]);
    for (uint64_t i = 0; i < MIN_OF(fields.count, FIELDS_SHOWN); i++)
        add_string(line, fields_next(&fields));
    if (fields.count > FIELDS_SHOWN)
        buffer_printf(line, " ...(%" PRIu64 " fields)", fields.count / 2);
}

static void add_slots(struct buffer *line, enum slot_state state, struct slice bits)
{
    struct slot_set slots;
    memcpy(slots.bits, bits.data, sizeof slots.bits);
    buffer_printf(line, " %s", slot_state_name(state));
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++) {
        if (!slot_set_has(&slots, slot))
            continue;
        unsigned first = slot;
        while (slot + 1 < SLOT_COUNT && slot_set_has(&slots, slot + 1))
            slot++;
        buffer_printf(line, " %u", first);
        if (slot > first)
            buffer_printf(line, "-%u", slot);
    }
}

/* As they are stored, except for those that would be unreadable so. */
static void add_operands(struct buffer *line, const struct effect *effect,
                         const struct operands *operands)
{
    const uint64_t *numbers = operands->numbers;
    if (effect == &create_effect && numbers[1] > 0 && numbers[1] < TYPE_LIMIT)
        return buffer_printf(line, " %s", value_kinds[numbers[1]]->name);
    if (strcmp(effect->name, "stream-append") == 0 && fields_are_valid(operands->strings[0]))
        return add_entry(line, operands);
    if (effect == &ledger_slots_effect && numbers[1] < SLOT_STATES &&
        operands->strings[0].size == sizeof(struct slot_set))
        return add_slots(line, (enum slot_state)numbers[1], operands->strings[0]);
    if (effect == &ledger_purge_effect || effect == &ledger_adopt_key_effect)
        return buffer_printf(line, " %" PRIu64, numbers[1]);
    if (effect == &zset_put_effect)
        buffer_printf(line, " %.17g", score_from_operand(numbers[0]));
    else
        for (size_t i = effect->flags & EFFECT_ON_DATABASE ? 1 : 0; i < effect->number_count; i++)
            buffer_printf(line, " %" PRIu64, numbers[i]);
    for (size_t i = 0; i < effect->string_count; i++)
        add_string(line, operands->strings[i]);
}

static void print_effect(void *context, const struct logged_effect *logged)
{
    struct buffer *line = &((struct printer *)context)->line;
    buffer_clear(line);
    buffer_printf(line, "%" PRIu64 " ", logged->position);
    quote_database(line, logged->database);
    buffer_append(line, SLICE(" "));
    if (logged->key.data)
        quote(line, logged->key, KEY_QUOTED_BYTES);
    else
        buffer_append(line, SLICE("-"));
    buffer_printf(line, " %s", logged->effect->name);
    if (logged->is_schedule &&
        (logged->effect == &delete_effect || logged->effect == &ledger_purge_effect))
        buffer_append(line, SLICE(" schedule"));
    add_operands(line, logged->effect, &logged->operands);
    buffer_append(line, SLICE("\n"));
    fwrite(line->data, 1, line->end, stdout);
}

static bool print_fault(void *context, uint64_t start UNUSED, const struct error *error)
{
    fflush(stdout);
    if (error->code == ENOENT) {
        fprintf(stderr, "weir: passing over a file that has been removed: %s\n", error->message);
        return true;
    }
    ((struct printer *)context)->status = subcommand_failed(error);
    return false;
}

static void print_gap(void *context UNUSED, uint64_t from, uint64_t to)
{
    fflush(stdout);
    fprintf(stderr,
            "weir: passing over positions %" PRIu64 " to %" PRIu64
            ", which are gone; the checkpoint holds their changes\n",
            from, to);
}

/* A power cut may undo the removal of any of the files before the checkpoint. Without a readable
 * checkpoint, every gap is damage. */
static uint64_t find_gaps_end(struct disk *disk)
{
    struct checkpoint_file file;
    struct error ignored;
    if (!checkpoint_file_open(&file, disk, &ignored))
        return 0;
    uint64_t position = file.position;
    checkpoint_file_close(&file);
    return position;
}

static bool print_log(struct disk *disk, struct printer *printer, struct error *error)
{
    struct inventory inventory;
    bool found =
        inventory_take(&inventory, disk, error) && inventory_is_settled(&inventory, disk, error) &&
        (inventory_log_count(&inventory) > 0 || error_set(error, "%s holds no log", disk->path));
    if (found)
        log_walk(&(struct log_walk){disk, &inventory, 0, UINT64_MAX, NULL, print_effect,
                                    print_fault, .context = printer,
                                    .gaps_end = find_gaps_end(disk), .gap = print_gap});
    inventory_close(&inventory);
    return found && ((fflush(stdout) == 0 && !ferror(stdout)) ||
                     error_from_errno(error, "cannot write the output"));
}

static int log_main(int argc, char **argv)
{
    if (argc != 2)
        return subcommand_misused(&log_subcommand);
    signal(SIGPIPE, SIG_DFL); /* `weir log | head` ends at once */
    struct error error;
    struct printer printer = {.status = EXIT_SUCCESS};
    struct disk *disk = disk_open_existing(argv[1], false, &error);
    if (!disk || !print_log(disk, &printer, &error))
        printer.status = subcommand_failed(&error);
    disk_close(disk);
    buffer_close(&printer.line);
    return printer.status;
}

const struct subcommand log_subcommand = {
    "log",
    "DIR",
    "Prints the changes that a data folder's log holds.",
    "Each line has the position, database, key, effect and operands. Lines of one position\n"
    "were committed together. The server may be running. Damage ends it with status 1.\n",
    log_main,
};
