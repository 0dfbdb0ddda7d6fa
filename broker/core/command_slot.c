#include "broker/core/command_slot.h"

static int slot_of_found(const struct command *command, const struct slice *argv, size_t argc)
{
    struct buffer found = {0};
    command->find_keys(argv, argc, &found);
    const size_t *indexes = buffer_begin(&found);
    int slot = NO_SLOT;
    for (size_t i = 0; i < BUFFER_COUNT(&found, size_t); i++)
        slot = slots_join(slot, (int)slot_of(argv[indexes[i]]));
    buffer_close(&found);
    return slot;
}

/* As command_key_indexes, but most commands need no memory. */
int command_slot(const struct command *command, const struct slice *argv, size_t argc)
{
    if (command->find_keys)
        return slot_of_found(command, argv, argc);
    int slot = NO_SLOT;
    struct positions keys = command->keys;
    size_t last = positions_last(keys, argc);
    for (size_t i = keys.first; keys.first && i <= last && i < argc; i += keys.step)
        slot = slots_join(slot, (int)slot_of(argv[i]));
    for (size_t i = command_counted_keys(command, argv, argc); i > 0; i--)
        slot = slots_join(slot, (int)slot_of(argv[command->key_count_at + i]));
    return slot;
}
