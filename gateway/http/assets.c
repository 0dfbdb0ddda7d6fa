#include "gateway/http/assets.h"

const struct asset *asset_find(struct slice path)
{
    for (const struct asset *asset = assets; asset->path; asset++)
        if (slice_equal(path, slice_of(asset->path)))
            return asset;
    return NULL;
}
