#include "broker/core/denials.h"

#include <inttypes.h>
#include <stdlib.h>

#include "broker/core/access.h"

enum { TEXT_MAX_BYTES = 1024, RUN_MS = 60000, RUN_SEARCH_ENTRIES = 10 };

static struct denial_entry *find_run(struct denials *denials, struct denial_report report,
                                     int64_t now_ms)
{
    size_t searched = 0;
    chain_each (link, &denials->entries) {
        struct denial_entry *entry = CONTAINER_OF(link, struct denial_entry, link);
        if (searched++ == RUN_SEARCH_ENTRIES)
            break;
        if (now_ms - entry->updated_ms <= RUN_MS && strcmp(entry->reason, report.reason) == 0 &&
            strcmp(entry->context, report.context) == 0 &&
            slice_equal(buffer_slice(&entry->object), report.object) &&
            slice_equal(buffer_slice(&entry->user_name), report.user_name))
            return entry;
    }
    return NULL;
}

static struct denial_entry *entry_new(struct denials *denials, struct denial_report report,
                                      int64_t now_ms)
{
    struct denial_entry *entry = memory_alloc(sizeof *entry);
    *entry = (struct denial_entry){.reason = report.reason,
                                   .context = report.context,
                                   .id = denials->next_id++,
                                   .created_ms = now_ms};
    buffer_append(&entry->object, report.object);
    buffer_append(&entry->user_name, report.user_name);
    denials->entry_count++;
    return entry;
}

static void describe(const struct client *client, struct buffer *out)
{
    struct client_address address = {0};
    client->transport->describe(client, &address);
    buffer_clear(out);
    buffer_printf(out, "id=%" PRIu64 " addr=%s laddr=%s name=%.128s db=%d user=%s", client->id,
                  address.remote, address.local, client->name ? client->name : "",
                  (int)client->database->index, client_user_name(client));
}

void denials_log(struct denials *denials, const struct client *client, struct denial_report report)
{
    const struct broker *broker = client->broker;
    int64_t now_ms = broker->keyspace.now_ms;
    report.object.size = MIN_OF(report.object.size, (size_t)TEXT_MAX_BYTES);
    report.user_name.size = MIN_OF(report.user_name.size, (size_t)TEXT_MAX_BYTES);
    struct denial_entry *entry = find_run(denials, report, now_ms);
    if (!entry)
        entry = entry_new(denials, report, now_ms);
    entry->count++;
    entry->updated_ms = now_ms;
    describe(client_principal(client), &entry->client_info);
    link_remove(&entry->link);
    chain_prepend(&denials->entries, &entry->link);
    denials_trim(denials, (size_t)broker->config->access.log_max_entries);
}

void denials_trim(struct denials *denials, size_t kept)
{
    for (struct link *link = denials->entries.ends.previous; denials->entry_count > kept;
         denials->entry_count--) {
        struct denial_entry *oldest = CONTAINER_OF(link, struct denial_entry, link);
        link = link->previous;
        link_remove(&oldest->link);
        buffer_close(&oldest->object);
        buffer_close(&oldest->user_name);
        buffer_close(&oldest->client_info);
        free(oldest);
    }
}
