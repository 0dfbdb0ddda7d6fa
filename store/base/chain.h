/* An intrusive doubly linked list. A link that is all zeroes is in no chain; a chain needs
 * chain_init and must not move. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct link {
    struct link *previous, *next;
};

struct chain {
    struct link ends;
};

static inline void chain_init(struct chain *chain)
{
    chain->ends.previous = chain->ends.next = &chain->ends;
}

static inline bool chain_is_empty(const struct chain *chain)
{
    return chain->ends.next == &chain->ends;
}

static inline bool link_is_chained(const struct link *link)
{
    return link->next != NULL;
}

/* Does nothing if `link` is already in a chain. */
static inline void chain_append(struct chain *chain, struct link *link)
{
    if (link_is_chained(link))
        return;
    *link = (struct link){chain->ends.previous, &chain->ends};
    link->previous->next = link;
    chain->ends.previous = link;
}

/* `link` must be in no chain. */
static inline void chain_prepend(struct chain *chain, struct link *link)
{
    *link = (struct link){&chain->ends, chain->ends.next};
    link->next->previous = link;
    chain->ends.next = link;
}

/* Does nothing if `link` is in no chain. */
static inline void link_remove(struct link *link)
{
    if (!link_is_chained(link))
        return;
    link->previous->next = link->next;
    link->next->previous = link->previous;
    *link = (struct link){0};
}

/* The link after `link`, or NULL at the end. */
static inline struct link *chain_next(const struct chain *chain, const struct link *link)
{
    return link->next == &chain->ends ? NULL : link->next;
}

static inline struct link *chain_first(const struct chain *chain)
{
    return chain_next(chain, &chain->ends);
}

/* Removes and returns the first link, or NULL. */
static inline struct link *chain_shift(struct chain *chain)
{
    struct link *first = chain_first(chain);
    if (first) {
        chain->ends.next = first->next;
        first->next->previous = &chain->ends;
        *first = (struct link){0};
    }
    return first;
}

/* Moves every link of `from` to the end of `to`. */
static inline void chain_splice(struct chain *to, struct chain *from)
{
    if (chain_is_empty(from))
        return;
    from->ends.next->previous = to->ends.previous;
    to->ends.previous->next = from->ends.next;
    from->ends.previous->next = &to->ends;
    to->ends.previous = from->ends.previous;
    chain_init(from);
}

/* The body may remove `at`, but no other link. */
#define chain_each(at, chain)                                 \
    for (struct link * at##_next, *(at) = (chain)->ends.next; \
         at##_next = (at)->next, (at) != &(chain)->ends; (at) = at##_next)
