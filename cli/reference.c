#include "cli/reference.h"

#include <ctype.h>
#include <stdlib.h>

#include "broker/commands/connection.h"
#include "broker/core/setting.h"
#include "broker/node.h"
#include "cli/subcommand.h"

/* Settings. */

static void each_setting(FILE *out, void (*print)(FILE *out, const struct setting *setting))
{
    for (size_t i = 0; i < setting_count(); i++) {
        const struct setting *setting = setting_at(i);
        if (setting->type != &setting_ignored && setting->type != &setting_unsupported)
            print(out, setting);
    }
}

static const char *shown_default(const struct setting *setting)
{
    return !setting->initial ? "..." : *setting->initial ? setting->initial : "\"\"";
}

static void print_flag(FILE *out, const struct setting *setting)
{
    fprintf(out, "  --%s %s\n      %s\n", setting->name, shown_default(setting),
            setting->description);
    if (setting_is_single_secret(setting))
        fprintf(out, "  --%s" SECRET_FILE_SUFFIX " FILE\n      The same, read from a file.\n",
                setting->name);
}

void reference_print_help(FILE *out)
{
    fprintf(out, "Usage: weir %s\n       weir --help | --version\n\n%s\n", serve_subcommand.usage,
            serve_subcommand.details);
    subcommand_print_all(out);
    fputs("\nThe settings, with their defaults:\n\n", out);
    each_setting(out, print_flag);
}

/* A bar would end the cell, even inside a code span. */
static void print_cell(FILE *out, const char *text, const char *special)
{
    for (; *text; text++)
        fprintf(out, "%s%c", strchr(special, *text) ? "\\" : "", *text);
}

static void print_prose(FILE *out, const char *text)
{
    print_cell(out, text, "|*<");
}

static void print_setting_row(FILE *out, const struct setting *setting)
{
    fprintf(out, "| `%s` | ", setting->name);
    if (setting->initial)
        fprintf(out, "`%s` ", shown_default(setting));
    fprintf(out, "| %s | ", setting->flags & SETTING_CHANGEABLE ? "yes" : "no");
    print_prose(out, setting->description);
    if (setting->alias)
        fprintf(out, " Also named `%s`.", setting->alias);
    if (setting_is_single_secret(setting))
        fputs(" A [secret](#secrets).", out);
    fputs(" |\n", out);
}

static void print_settings(FILE *out)
{
    fputs("| Name | Default | `CONFIG SET` | Meaning |\n| --- | --- | --- | --- |\n", out);
    each_setting(out, print_setting_row);
    fputs("\nSettings for features that weir lacks are refused, so that nothing you rely on is "
          "dropped in silence.\n\n| Name | Feature | The only value accepted |\n"
          "| --- | --- | --- |\n",
          out);
    for (size_t i = 0; i < unsupported_settings.count; i++) {
        const struct setting *setting = &unsupported_settings.items[i];
        fprintf(out, "| `%s` | %s | ", setting->name, setting->description);
        if (setting->initial)
            fprintf(out, "`%s` |\n", shown_default(setting));
        else
            fputs("None |\n", out);
    }
}

static void print_roff(FILE *out, const char *text)
{
    for (; *text; text++)
        if (*text == '\\')
            fputs("\\e", out);
        else
            fprintf(out, "%s%c", *text == '-' ? "\\" : "", *text);
}

static void print_man_item(FILE *out, const struct setting *setting)
{
    fputs(".TP\n\\fB", out);
    print_roff(out, setting->name);
    fputs("\\fR ", out);
    print_roff(out, shown_default(setting));
    fputs("\n\\&", out);
    print_roff(out, setting->description);
    fputc('\n', out);
}

/* Commands. */

static void print_command_row(FILE *out, const struct command_entry *entry)
{
    const struct command *command = &entry->command;
    if (command->run && command->run != command_help) {
        fputs("| `", out);
        for (const char *letter = entry->full_name; *letter; letter++)
            fputc(*letter == '|' ? ' ' : toupper((uint8_t)*letter), out);
        fputs(*command->syntax ? " " : "", out);
        print_cell(out, command->syntax, "|");
        fputs("` | ", out);
        print_prose(out, command->summary);
        fputs(" |\n", out);
    }
    for (size_t i = 0; i < entry->subcommand_count; i++)
        print_command_row(out, &entry->subcommands[i]);
}

static int by_group_and_name(const void *first, const void *second)
{
    const struct command_entry *a = *(struct command_entry *const *)first;
    const struct command_entry *b = *(struct command_entry *const *)second;
    int order = strcmp(a->group, b->group);
    return order ? order : strcmp(a->full_name, b->full_name);
}

static void print_commands(FILE *out, const struct command_table *table)
{
    struct buffer sorted = {0};
    buffer_append(&sorted, buffer_slice(&table->entries));
    struct command_entry **entries = buffer_begin(&sorted);
    size_t count = BUFFER_COUNT(&sorted, struct command_entry *);
    qsort(entries, count, sizeof(struct command_entry *), by_group_and_name);

    fputs("# Commands\n\n<!-- `make docs` writes this page from the command table. -->\n\n"
          "Commands that Redis has reply as they do there, apart from the\n"
          "[differences](compatibility.md). [Delivery](delivery.md) explains weir's own.\n"
          "A command with subcommands also takes `HELP`.\n",
          out);
    for (size_t i = 0; i < count; i++) {
        const char *group = entries[i]->group;
        if (i == 0 || strcmp(group, entries[i - 1]->group) != 0)
            fprintf(out, "\n## %c%s\n\n| Command | What it does |\n| --- | --- |\n",
                    toupper((uint8_t)*group), group + 1);
        print_command_row(out, entries[i]);
    }
    buffer_close(&sorted);
}

static bool print_command_table(FILE *out, struct error *error)
{
    struct config config;
    struct broker broker;
    struct logger silent = {stderr, .level = LEVEL_NOTHING};
    config_init(&config);
    config.replication.is_in_cluster = true; /* for its commands */
    struct broker_options options = {&config, &silent, .clock = &system_clock};
    bool is_open = node_open(&broker, &options, error);
    if (is_open)
        print_commands(out, &broker.commands);
    bool is_done = is_open && node_close(&broker, error);
    config_close(&config);
    return is_done;
}

static int reference_main(int argc, char **argv)
{
    const char *part = argc == 2 ? argv[1] : "";
    struct error error;
    if (strcmp(part, "settings") == 0)
        print_settings(stdout);
    else if (strcmp(part, "man") == 0)
        each_setting(stdout, print_man_item);
    else if (strcmp(part, "commands") != 0)
        return subcommand_misused(&reference_subcommand);
    else if (!print_command_table(stdout, &error))
        return subcommand_failed(&error);
    return EXIT_SUCCESS;
}

const struct subcommand reference_subcommand = {
    "reference",
    "commands|settings|man",
    "Prints the commands or the settings, for the manual.",
    "The first two are in Markdown. `man` gives the settings in roff.\n",
    reference_main,
};
