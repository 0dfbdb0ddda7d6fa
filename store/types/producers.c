#include "store/types/producers.h"

#include "store/base/util.h"

void producers_free(struct producers *producers UNUSED)
{
}
size_t producers_footprint(struct producers *producers UNUSED, size_t samples UNUSED)
{
    return 0;
}
