#include "broker/core/config_words.h"

#include <stdlib.h>

#include "store/base/memory.h"

const char *words_add(struct words *words, struct slice word)
{
    words->items = memory_resize(words->items, (words->count + 1) * sizeof *words->items);
    return words->items[words->count++] = memory_text(word);
}

void words_close(struct words *words)
{
    for (size_t i = 0; i < words->count; i++)
        free(words->items[i]);
    free(words->items);
    *words = (struct words){0};
}
