#include "store/check/findings.h"

void findings_close(struct findings *findings)
{
    buffer_close(&findings->flawed);
    buffer_close(&findings->text);
}

void findings_say(struct findings *findings, const char *format, ...)
{
    size_t before = buffer_size(&findings->text);
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&findings->text, format, arguments);
    va_end(arguments);
    buffer_append(&findings->text, SLICE("\n"));
    if (!findings->out)
        return;
    progress_clear(findings->progress);
    struct slice line = slice_skip(buffer_slice(&findings->text), before);
    fwrite(line.data, 1, line.size, findings->out);
    fflush(findings->out);
}

void findings_add(struct findings *findings, const char *name, const struct error *error)
{
    if (!error_is_damage(error)) {
        if (!findings->gave_up)
            findings->obstacle = *error;
        findings->gave_up = true;
        return;
    }
    if (name)
        findings_mark_flawed(findings, name);
    struct slice said = buffer_slice(&findings->text);
    if (memmem(said.data, said.size, error->message, strlen(error->message)))
        return;
    findings->damage_count++;
    findings_say(findings, "damage: %s", error->message);
}

bool findings_is_flawed(const struct findings *findings, const char *name)
{
    const struct file_name *names = buffer_begin(&findings->flawed);
    for (size_t i = 0; names && i < BUFFER_COUNT(&findings->flawed, struct file_name); i++)
        if (strcmp(names[i].text, name) == 0)
            return true;
    return false;
}

void findings_mark_flawed(struct findings *findings, const char *name)
{
    if (!findings_is_flawed(findings, name))
        snprintf(BUFFER_PUSH(&findings->flawed, struct file_name)->text, sizeof(struct file_name),
                 "%s", name);
}
