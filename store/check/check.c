#include "store/check/check.h"

#include <inttypes.h>
#include <stdlib.h>

#include "store/base/memory.h"
#include "store/check/log_walk.h"
#include "store/check/quote.h"
#include "store/keyspace/history.h"
#include "store/keyspace/key_effects.h"
#include "store/keyspace/lease_clock.h"
#include "store/keyspace/ledger.h"
#include "store/log/format.h"

struct cut {
    struct findings *findings;
    struct table said;
    struct buffer line;
};

struct said_line {
    bool unused;
    struct table_node node;
};

static void say_line_once(struct cut *cut, struct slice line)
{
    if (table_find(&cut->said, line))
        return;
    table_add(&cut->said, &TABLE_ENTRY_NEW(struct said_line, node, line)->node);
    findings_say(cut->findings, "lost: changes to %.*s", (int)line.size, line.data);
}

static void say_once(struct cut *cut, uint64_t database, struct slice key)
{
    buffer_clear(&cut->line);
    buffer_append(&cut->line, SLICE("db "));
    quote_database(&cut->line, database);
    buffer_append(&cut->line, SLICE(" "));
    if (key.data)
        quote(&cut->line, key, KEY_QUOTED_BYTES);
    else
        buffer_append(&cut->line, SLICE("as a whole"));
    say_line_once(cut, buffer_slice(&cut->line));
}

static void note_change(void *context, const struct logged_effect *logged)
{
    if (logged->effect == &ledger_slots_effect || logged->effect == &ledger_adopt_effect)
        say_line_once(context, SLICE("the slots that this shard holds"));
    else if (logged->effect != &lease_clock_effect && logged->effect != &term_effect)
        say_once(context, logged->database, logged->key);
    if (logged->effect == &move_effect)
        say_once(context, logged->operands.numbers[0], logged->operands.strings[0]);
    if (logged->effect == &swap_effect)
        say_once(context, logged->operands.numbers[1], logged->key);
}

static bool note_unreadable(void *context, uint64_t start UNUSED, const struct error *error)
{
    struct cut *cut = context;
    if (error_is_damage(error))
        findings_say(cut->findings, "lost: changes to unknown keys, where %s", error->message);
    else
        findings_add(cut->findings, NULL, error);
    return true;
}

static void free_said(struct table_node *node, void *context UNUSED)
{
    free(CONTAINER_OF(node, struct said_line, node));
}

static void describe_cut(struct check *check, const struct checkpoint_summary *checkpoint)
{
    struct findings *findings = &check->findings;
    uint64_t end = check->plan.log_end;
    findings_say(findings, "lost: whatever the log held from position %" PRIu64 " on", end);
    if (end < checkpoint->end)
        findings_say(findings,
                     "inexact: the checkpoint was taken up to position %" PRIu64 ", so large "
                     "strings, hashes, sets and sorted sets may hold some of those changes",
                     checkpoint->end);
    for (size_t i = 0; i < inventory_log_count(&check->inventory); i++)
        if (inventory_log_end(&check->inventory, i) > end)
            findings_mark_flawed(findings, log_file_name(inventory_log(&check->inventory, i)).text);

    struct cut cut = {.findings = findings};
    progress_begin(findings->progress, "Reading the log past the damage", 0);
    log_walk(&(struct log_walk){check->disk, &check->inventory, end, UINT64_MAX, findings->progress,
                                note_change, note_unreadable, .context = &cut});
    table_clear(&cut.said, free_said, NULL);
    buffer_close(&cut.line);
}

static bool examine(struct check *check, struct error *error)
{
    struct salvage salvage = {check->disk, check->database_count, &check->inventory,
                              .findings = &check->findings};
    bool opened = salvage_open(&salvage, false, error);
    check->plan = salvage.plan;
    if (!opened)
        return check->plan.is_hopeless;
    for (unsigned i = 0; i < salvage.keyspace.database_count; i++)
        check->key_count += salvage.keyspace.databases[i].keys.count;
    if (check->plan.cuts_log)
        describe_cut(check, &salvage.storage.checkpointer.installed);
    return salvage_close(&salvage, error);
}

enum check_result check_run(struct check *check, struct error *error)
{
    struct findings *findings = &check->findings;
    if (!inventory_take(&check->inventory, check->disk, error) ||
        !inventory_is_settled(&check->inventory, check->disk, error))
        return CHECK_IMPOSSIBLE;
    if (!inventory_is_whole(&check->inventory, check->disk, error)) {
        findings_say(findings, "damage: %s", error->message);
        check->plan.is_hopeless = true;
        return CHECK_DAMAGED;
    }
    if (inventory_is_empty(&check->inventory)) {
        error_set(error, "%s holds none of weir's files", check->disk->path);
        return CHECK_IMPOSSIBLE;
    }
    bool examined = examine(check, error);
    progress_clear(findings->progress);
    if (findings->gave_up)
        *error = findings->obstacle;
    if (!examined || findings->gave_up)
        return CHECK_IMPOSSIBLE;
    return findings->damage_count > 0 ? CHECK_DAMAGED : CHECK_SOUND;
}

void check_close(struct check *check)
{
    findings_close(&check->findings);
    inventory_close(&check->inventory);
}
