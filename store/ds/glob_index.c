/* Each glob is filed under one clue: a literal that every matching text holds, at a known distance
 * from its start or its end, or else anywhere. There is a trie for each such place in use. */
#include "store/ds/glob_index.h"

#include <assert.h>
#include <stdlib.h>

#include "store/base/buffer.h"
#include "store/base/memory.h"
#include "store/ds/glob_sweep.h"
#include "store/ds/glob_syntax.h"
#include "store/ds/table.h"
#include "store/ds/trie.h"

enum {
    LONGEST_FLOATING_CLUE = 16, /* bounds the steps that a search takes at each byte of a text */
    SHORTEST_SWEPT_TEXT = 256,  /* a long text can hold the clues of very many globs */
};

struct place {
    uint16_t side; /* an enum trie_side */
    uint16_t distance;
};

struct clue {
    struct place place;
    struct slice literal;
    size_t sharers; /* the globs already filed under it */
};

struct shelf {
    struct link link;
    struct trie trie;
    size_t distance;
    struct table_node node; /* keyed by its struct place */
};

struct glob_entry {
    struct trie_member member;
    struct shelf *shelf;
    struct glob *glob; /* NULL if the pattern is only its clue and stars */
    void *value;
};

struct glob_index {
    struct chain shelves;
    struct buffer matches; /* of void * */
    struct table shelves_by_place;
};

struct glob_index *glob_index_new(void)
{
    struct glob_index *index = memory_zeroed(sizeof *index);
    chain_init(&index->shelves);
    return index;
}

void glob_index_free(struct glob_index *index)
{
    assert(chain_is_empty(&index->shelves));
    buffer_close(&index->matches);
    free(index);
}

static struct slice place_key(const struct place *place)
{
    return (struct slice){(const char *)place, sizeof *place};
}

static struct shelf *find_shelf(struct glob_index *index, struct place place)
{
    struct table_node *node = table_find(&index->shelves_by_place, place_key(&place));
    return node ? CONTAINER_OF(node, struct shelf, node) : NULL;
}

static struct shelf *ensure_shelf(struct glob_index *index, struct place place)
{
    struct shelf *shelf = find_shelf(index, place);
    if (shelf)
        return shelf;
    shelf = TABLE_ENTRY_NEW(struct shelf, node, place_key(&place));
    shelf->trie.side = place.side;
    shelf->distance = place.distance;
    table_add(&index->shelves_by_place, &shelf->node);
    chain_append(&index->shelves, &shelf->link);
    return shelf;
}

/* A literal that many patterns have, like "app." in `app.*.N`, tells them apart badly, so having
 * few sharers comes first. Then a fixed place, which is cheaper to search; then length. */
static bool is_better(const struct clue *clue, const struct clue *other)
{
    if (clue->sharers != other->sharers)
        return clue->sharers < other->sharers;
    if ((clue->place.side == TRIE_ANYWHERE) != (other->place.side == TRIE_ANYWHERE))
        return other->place.side == TRIE_ANYWHERE;
    return clue->literal.size > other->literal.size;
}

static void consider(struct glob_index *index, struct clue *best, struct place place,
                     struct slice literal)
{
    struct shelf *shelf = find_shelf(index, place);
    struct clue clue = {place, literal, shelf ? trie_count(&shelf->trie, literal) : 0};
    if (is_better(&clue, best))
        *best = clue;
}

static void consider_pieces(struct glob_index *index, struct clue *best, struct slice literal)
{
    size_t size = MIN_OF(literal.size, (size_t)LONGEST_FLOATING_CLUE);
    for (size_t start = 0; start < literal.size; start += size)
        consider(index, best, (struct place){TRIE_ANYWHERE, 0},
                 (struct slice){literal.data + MIN_OF(start, literal.size - size), size});
}

/* A glob without literals gets the empty clue, which every text holds. */
static struct clue choose_clue(struct glob_index *index, const struct glob_syntax *syntax)
{
    struct clue best = {{TRIE_AT_START, 0}, SLICE(""), SIZE_MAX};
    for (size_t start = 0; start < syntax->count;) {
        size_t end = glob_literal_end(syntax, start);
        struct slice literal = {syntax->literals + start, end - start};
        if (end == start)
            end++;
        else if (start < syntax->head_end)
            consider(index, &best, (struct place){TRIE_AT_START, start}, literal);
        else if (start >= syntax->tail_start)
            consider(index, &best, (struct place){TRIE_AT_END, syntax->count - end}, literal);
        else
            consider_pieces(index, &best, literal);
        start = end;
    }
    return best;
}

struct glob_entry *glob_index_add(struct glob_index *index, struct slice pattern, void *value)
{
    struct glob_syntax syntax;
    glob_parse(pattern, &syntax);
    struct clue clue = choose_clue(index, &syntax);
    bool clue_decides = syntax.has_star && clue.literal.size == syntax.count;

    struct glob_entry *entry = memory_alloc(sizeof *entry);
    entry->shelf = ensure_shelf(index, clue.place);
    entry->glob = clue_decides ? NULL : glob_compile(&syntax);
    entry->value = value;
    trie_add(&entry->shelf->trie, clue.literal, &entry->member);
    return entry;
}

void glob_index_remove(struct glob_index *index, struct glob_entry *entry)
{
    struct shelf *shelf = entry->shelf;
    trie_remove(&shelf->trie, &entry->member);
    glob_free(entry->glob);
    free(entry);
    if (shelf->trie.root)
        return;
    link_remove(&shelf->link);
    table_remove(&index->shelves_by_place, &shelf->node);
    free(shelf);
}

struct search {
    struct slice text;
    struct buffer *matches;
    struct buffer candidates; /* of struct glob_candidate */
};

static void try_entry(struct trie_member *member, void *context)
{
    struct search *search = context;
    struct glob_entry *entry = CONTAINER_OF(member, struct glob_entry, member);
    if (entry->glob && search->text.size >= SHORTEST_SWEPT_TEXT)
        *BUFFER_PUSH(&search->candidates, struct glob_candidate) =
            (struct glob_candidate){entry->glob, entry->value};
    else if (entry->glob ? glob_matches(entry->glob, search->text) : search->text.size > 0)
        *BUFFER_PUSH(search->matches, void *) = entry->value;
}

bool glob_index_match(struct glob_index *index, struct slice text, size_t most_steps,
                      struct glob_values *found)
{
    struct search search = {.text = text, .matches = &index->matches};
    buffer_clear(&index->matches);
    chain_each (link, &index->shelves) {
        struct shelf *shelf = CONTAINER_OF(link, struct shelf, link);
        if (shelf->distance > text.size)
            continue;
        struct slice rest = {text.data, text.size - shelf->distance};
        if (shelf->trie.side == TRIE_AT_START)
            rest.data += shelf->distance;
        trie_search(&shelf->trie, rest, try_entry, &search);
    }
    bool finished = true;
    if (UNLIKELY(search.candidates.data)) {
        finished = glob_sweep(buffer_begin(&search.candidates),
                              BUFFER_COUNT(&search.candidates, struct glob_candidate), text,
                              most_steps, &index->matches);
        buffer_close(&search.candidates);
    }
    *found =
        (struct glob_values){buffer_begin(&index->matches), BUFFER_COUNT(&index->matches, void *)};
    return finished;
}
