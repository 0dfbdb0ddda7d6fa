#include "gateway/http/assets.h"

#include "store/base/util.h"

/* CMakeLists.txt lists the same files, so that a change to one rebuilds this. */
#define EMBED(name, file)                                                         \
    __asm__(".pushsection .rodata\n" #name "_begin: .incbin \"" file "\"\n" #name \
            "_end:\n.popsection");                                                \
    extern const char name##_begin[], name##_end[]

EMBED(client_script, "gateway/client/weir.js");
EMBED(chat_page, "docs/examples/chat.html");
EMBED(chat_style, "docs/examples/chat.css");
EMBED(chat_script, "docs/examples/chat.js");

const struct asset *asset_find(struct slice path)
{
    static const struct asset assets[] = {
        {"/weir.js", "text/javascript; charset=utf-8", client_script_begin, client_script_end},
        {"/chat", "text/html; charset=utf-8", chat_page_begin, chat_page_end},
        {"/chat.css", "text/css; charset=utf-8", chat_style_begin, chat_style_end},
        {"/chat.js", "text/javascript; charset=utf-8", chat_script_begin, chat_script_end},
    };
    for (size_t i = 0; i < COUNT_OF(assets); i++)
        if (slice_equal(path, slice_of(assets[i].path)))
            return &assets[i];
    return NULL;
}
