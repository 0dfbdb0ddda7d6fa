#include "broker/commands/disabled.h"

#include "broker/core/call.h"
#include "broker/core/short_form.h"

static void run_disabled(struct call *call)
{
    reply_errorf(call, "ERR unknown command '%s': rename-command has turned it off",
                 call->entry->full_name);
}

void commands_disable(struct broker *broker)
{
    const struct words *names = &broker->config->process.disabled_commands;
    for (size_t i = 0; i < names->count; i++) {
        struct command_entry *entry = command_find(&broker->commands, slice_of(names->items[i]));
        /* Redis has commands that weir lacks, but a slip of the pen must not pass unseen. */
        if (!entry) {
            logger_write(broker->logger, LEVEL_WARNING,
                         "'rename-command': weir has no command '%s' to turn off", names->items[i]);
            continue;
        }
        entry->command.run = run_disabled;
        for (size_t j = 0; j < entry->subcommand_count; j++)
            entry->subcommands[j].command.run = run_disabled;
        struct command_entry *shows = short_form_of(&broker->commands, entry);
        if (shows)
            shows->command.run = run_disabled;
    }
}
