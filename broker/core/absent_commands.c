#include "broker/core/absent_commands.h"

#include "broker/resp/words.h"

/* A word that ends in a dot stands for all of a module's commands. */
static const char commands[] =
    "arcount ardel ardelrange arget argetrange argrep arinfo arinsert arlastitems arlen armget "
    "armset arnext arop arring arscan arseek arset bf. cf. client|caching client|capa "
    "client|getredir client|import-source client|tracking client|trackinginfo cluster cms. "
    "commandlog debug delex delifeq digest fcall fcall_ro ft. function geoadd geodist geohash "
    "geopos georadius georadius_ro georadiusbymember georadiusbymember_ro geosearch "
    "geosearchstore hexpire hexpireat hexpiretime hgetdel hgetex hotkeys hpersist hpexpire "
    "hpexpireat hpexpiretime hpttl hsetex httl increx json. latency lolwut memory|doctor "
    "memory|malloc-stats memory|stats migrate module msetex psync replconf "
    "restore-asking script|debug script|show sentinel sync tdigest. topk. trimslots ts. vadd vcard "
    "vdim vemb vgetattr vinfo vismember vlinks vrandmember vrange vrem vsetattr vsim";

static const char categories[] = "bloom cms cuckoo json search tdigest timeseries topk";

static bool covers(struct slice word, struct slice name)
{
    if (name.size < word.size || memcmp(name.data, word.data, word.size) != 0)
        return false;
    return name.size == word.size || name.data[word.size] == '|' || word.data[word.size - 1] == '.';
}

bool absent_command_is_known(struct slice name)
{
    for (struct slice rest = slice_of(commands), word; (word = words_take(&rest)).size;)
        if (covers(word, name))
            return true;
    return false;
}

bool absent_category_is_known(struct slice name)
{
    return words_include(categories, name);
}
