#include "broker/core/grants.h"

#include <stdlib.h>

#include "store/base/memory.h"
#include "store/ds/glob.h"

static struct grant *find(const struct grants *grants, struct slice pattern)
{
    for (size_t i = 0; i < grants_count(grants); i++)
        if (slice_equal(grants_at(grants, i)->pattern, pattern))
            return grants_at(grants, i);
    return NULL;
}

static void append(struct grants *grants, unsigned rights, struct slice pattern)
{
    *BUFFER_PUSH(&grants->items, struct grant) =
        (struct grant){rights, glob_new(pattern), {memory_text(pattern), pattern.size}};
}

void grants_add(struct grants *grants, unsigned rights, struct slice pattern)
{
    struct grant *same = find(grants, pattern);
    if (same)
        same->rights |= rights;
    else
        append(grants, rights, pattern);
}

void grants_copy(struct grants *copy, const struct grants *grants)
{
    copy->covers_all = grants->covers_all;
    for (size_t i = 0; i < grants_count(grants); i++)
        append(copy, grants_at(grants, i)->rights, grants_at(grants, i)->pattern);
}

void grants_clear(struct grants *grants)
{
    for (size_t i = 0; i < grants_count(grants); i++) {
        glob_free(grants_at(grants, i)->glob);
        free((void *)grants_at(grants, i)->pattern.data);
    }
    buffer_close(&grants->items);
    grants->covers_all = false;
}

bool grants_allow(const struct grants *grants, unsigned rights, struct slice name)
{
    for (size_t i = 0; i < grants_count(grants); i++) {
        const struct grant *grant = grants_at(grants, i);
        if ((grant->rights & rights) == rights && glob_matches(grant->glob, name))
            return true;
    }
    return grants->covers_all;
}

bool grants_include(const struct grants *grants, unsigned rights, struct slice pattern)
{
    const struct grant *grant = find(grants, pattern);
    return grants->covers_all || (grant && (grant->rights & rights) == rights);
}
