/* Numbered names of one width, made from a template in which a run of # stands for the digits. */
#pragma once

#include <string.h>

enum { NAME_ROOM = 32 };

/* Writes the name, without a terminator, and returns its size. */
static inline size_t name_write(char *out, const char *template, size_t number)
{
    size_t size = strlen(template);
    for (size_t i = size; i-- > 0;) {
        out[i] = template[i];
        if (template[i] == '#') {
            out[i] = (char)('0' + number % 10);
            number /= 10;
        }
    }
    return size;
}
