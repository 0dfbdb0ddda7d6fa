/* A recipe's sources are one string, holding for each   | its size | size of its name | name |
 * An empty source has the size alone. */
#include "store/keyspace/string_recipes.h"

#include <stdlib.h>

#include "store/base/memory.h"
#include "store/base/varint.h"
#include "store/keyspace/expiry.h"
#include "store/keyspace/string_changes.h"
#include "store/types/hyperloglog.h"

/* A smaller result costs about as little to record as a recipe. */
#define RECIPE_MIN_RESULT_BYTES ((size_t)256)

static const struct effect combine_effect, unite_effect;

size_t sources_longest_bytes(struct string_sources sources)
{
    size_t size = 0;
    for (size_t i = 0; i < sources.count; i++)
        size = MAX_OF(size, string_of(sources.keys[i]).size);
    return size;
}

static bool suits_recipe(const struct keyspace *keyspace, struct string_sources sources,
                         size_t result_bytes)
{
    size_t recipe_bytes = 0;
    for (size_t i = 0; i < sources.count; i++)
        recipe_bytes += VARINT_MAX_BYTES + (sources.keys[i] ? key_name(sources.keys[i]).size : 0);
    return keyspace_takes_recipes(keyspace) &&
           result_bytes >= MAX_OF(recipe_bytes, RECIPE_MIN_RESULT_BYTES);
}

static void record_recipe(struct database *database, struct key *key, const struct effect *effect,
                          const uint64_t *numbers, struct string_sources sources)
{
    struct buffer list = {0};
    for (size_t i = 0; i < sources.count; i++) {
        size_t size = string_of(sources.keys[i]).size;
        struct slice name = size ? key_name(sources.keys[i]) : SLICE("");
        char *out = buffer_reserve(&list, (size_t)2 * VARINT_MAX_BYTES + name.size);
        out = varint_write(out, size);
        buffer_commit(&list, size ? slice_write(varint_write(out, name.size), name) : out);
        database->keyspace->recipe_bytes += size;
    }
    effect_record(database, key, effect, numbers, (struct slice[]){buffer_slice(&list)});
    buffer_close(&list);
}

/* Adds a struct key * to `keys` for each. Returns false unless all are as the recipe says. */
static bool find_sources(struct database *database, struct slice list, struct buffer *keys)
{
    while (list.size > 0) {
        uint64_t size;
        struct slice name;
        if (!varint_take(&list, &size) || (size && !varint_take_bytes(&list, &name)))
            return false;
        struct key *key = size ? database_peek(database, name) : NULL;
        if ((key && key->type != TYPE_STRING) || string_of(key).size != size)
            return false;
        *BUFFER_PUSH(keys, struct key *) = key;
    }
    return true;
}

static struct string_sources sources_in(const struct buffer *keys)
{
    return (struct string_sources){buffer_begin(keys),
                                   keys->data ? BUFFER_COUNT(keys, struct key *) : 0};
}

/* Takes `spare`, which may be NULL, for its memory. */
static struct string *combined(struct string *spare, enum bitmap_operation operation,
                               struct string_sources sources)
{
    struct slice *inputs = memory_alloc(sources.count * sizeof *inputs);
    for (size_t i = 0; i < sources.count; i++)
        inputs[i] = string_of(sources.keys[i]);
    struct string *result = string_unfilled(spare, sources_longest_bytes(sources));
    bitmap_combine(operation, inputs, sources.count, result->bytes, result->size);
    free(inputs);
    return result;
}

static void combine(struct database *database, struct key *key, enum bitmap_operation operation,
                    struct string_sources sources)
{
    record_recipe(database, key, &combine_effect, (uint64_t[]){operation}, sources);
    bool is_source = false;
    for (size_t i = 0; i < sources.count; i++)
        is_source |= sources.keys[i] && sources.keys[i] == key;
    struct string *result = combined(is_source ? NULL : key->value, operation, sources);
    if (is_source)
        free(key->value);
    key->value = result;
}

struct key *string_put_combined(struct database *database, struct key *old, struct slice name,
                                enum bitmap_operation operation, struct string_sources sources)
{
    if (!suits_recipe(database->keyspace, sources, sources_longest_bytes(sources))) {
        struct string *result = combined(NULL, operation, sources);
        struct key *key = string_put_revised(database, old, name, string_bytes(result));
        free(result);
        return key;
    }
    struct key *key =
        old && old->type == TYPE_STRING ? old : key_overwrite(database, old, name, TYPE_STRING);
    combine(database, key, operation, sources);
    key_set_expiry(database, key, 0);
    return key;
}

/* | operation | sources | */
static bool replay_combine(struct database *database, struct key *key,
                           const struct operands *operands)
{
    uint64_t operation = operands->numbers[0];
    struct buffer keys = {0};
    bool fits = operation <= BITMAP_NOT && find_sources(database, operands->strings[0], &keys) &&
                sources_longest_bytes(sources_in(&keys)) > 0 &&
                (operation != BITMAP_NOT || sources_in(&keys).count == 1);
    if (fits)
        combine(database, key, (enum bitmap_operation)operation, sources_in(&keys));
    buffer_close(&keys);
    return fits;
}

void string_set_united(struct database *database, struct key *key, struct string_sources sources,
                       struct slice united)
{
    if (!suits_recipe(database->keyspace, sources, united.size))
        return string_revise(database, key, united);
    record_recipe(database, key, &unite_effect, NULL, sources);
    key->value = string_assign(key->value, united);
}

static bool draft_union(struct sketch_draft *draft, const struct key *key,
                        struct string_sources sources)
{
    struct registers registers = {0};
    for (size_t i = 0; i < sources.count; i++) {
        struct slice sketch = string_of(sources.keys[i]);
        if (sketch.size &&
            (sketch_form_of(sketch) == NOT_A_SKETCH || !sketch_merge_into(sketch, &registers)))
            return false;
    }
    struct slice own = string_of(key).size ? string_of(key) : sketch_empty();
    if (sketch_form_of(own) == NOT_A_SKETCH || !draft_init(draft, own, 0))
        return false;
    draft_fill(draft, &registers, false);
    return true;
}

/* | sources | */
static bool replay_unite(struct database *database, struct key *key,
                         const struct operands *operands)
{
    struct buffer keys = {0};
    struct sketch_draft draft;
    bool fits = find_sources(database, operands->strings[0], &keys) &&
                draft_union(&draft, key, sources_in(&keys));
    if (fits)
        string_set_united(database, key, sources_in(&keys), draft_slice(&draft));
    buffer_close(&keys);
    return fits;
}

static const struct effect combine_effect = {
    67, 1, 1, EFFECT_RECIPE, TYPE_STRING, "string-combine", replay_combine,
};
static const struct effect unite_effect = {
    68, 0, 1, EFFECT_RECIPE, TYPE_STRING, "string-unite", replay_unite};

const struct effect *const recipe_effects[] = {&combine_effect, &unite_effect, NULL};
