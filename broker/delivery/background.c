#include "broker/delivery/background.h"

#include "store/keyspace/alarm.h"

enum { LOAD_MS = 1, AFTER_FAILURE_MS = 10000 };

bool background_load(struct broker *broker, struct database *database, struct key *key,
                     struct cold_blocks *cold)
{
    size_t count = BUFFER_COUNT(&cold->pages, struct page *);
    if (count == 0)
        return true;
    struct pages *pages = &broker->keyspace.backlog.pages;
    bool has_failed = false;
    for (struct page **page = buffer_begin(&cold->pages); count > 0; page++, count--) {
        has_failed |= (*page)->load_failed;
        page_prefetch(pages, *page);
    }
    buffer_close(&cold->pages);
    if (has_failed)
        logger_write(broker->logger, LEVEL_WARNING,
                     "A stream's retention or retries wait for a block that cannot be read. Run "
                     "`weir check %s`",
                     pages->disk->path);
    key_alarm_by(database, key,
                 broker->keyspace.now_ms + (has_failed ? AFTER_FAILURE_MS : LOAD_MS));
    return false;
}
