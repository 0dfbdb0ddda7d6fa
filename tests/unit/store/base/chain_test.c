#include "store/base/chain.h"

#include "store/base/util.h"
#include "tests/unit/support/test.h"

enum { LETTERS = 6 };

/* Link 0 is 'a', link 1 is 'b', and so on. */
static void expect_chain(const struct chain *chain, const struct link *links, const char *letters)
{
    assert_int_equal(chain_is_empty(chain), *letters == '\0');
    const struct link *previous = &chain->ends;
    for (struct link *link = chain_first(chain); link; link = chain_next(chain, link)) {
        assert_int_equal('a' + (link - links), *letters++);
        assert_ptr_equal(link->previous, previous);
        previous = link;
    }
    assert_int_equal(*letters, '\0');
    assert_ptr_equal(chain->ends.previous, previous);
}

static void fill(struct chain *chain, struct link *links, const char *letters)
{
    chain_init(chain);
    for (; *letters; letters++)
        chain_append(chain, &links[*letters - 'a']);
}

static void appending_or_removing_twice_changes_nothing(void **state UNUSED)
{
    struct link links[LETTERS] = {0};
    struct chain chain;
    fill(&chain, links, "abcab");
    expect_chain(&chain, links, "abc");
    link_remove(&links[1]);
    link_remove(&links[1]);
    expect_chain(&chain, links, "ac");
    chain_append(&chain, &links[1]);
    expect_chain(&chain, links, "acb");
}

static void shifting_takes_the_oldest(void **state UNUSED)
{
    struct link links[LETTERS] = {0};
    struct chain chain;
    fill(&chain, links, "ba");
    assert_ptr_equal(chain_shift(&chain), &links[1]);
    assert_false(link_is_chained(&links[1]));
    expect_chain(&chain, links, "a");
    assert_ptr_equal(chain_shift(&chain), &links[0]);
    assert_null(chain_shift(&chain));
}

static void splicing_moves_every_link(void **state UNUSED)
{
    struct link links[LETTERS] = {0};
    struct chain first, second;
    fill(&first, links, "ab");
    fill(&second, links, "cd");
    chain_splice(&first, &second);
    expect_chain(&second, links, "");
    chain_splice(&first, &second);
    expect_chain(&first, links, "abcd");
    chain_splice(&second, &first);
    expect_chain(&second, links, "abcd");
}

static void loop_may_remove_its_link(void **state UNUSED)
{
    struct link links[LETTERS] = {0};
    struct chain chain;
    fill(&chain, links, "abcdef");
    chain_each (link, &chain)
        if (link != &links[2])
            link_remove(link);
    expect_chain(&chain, links, "c");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(appending_or_removing_twice_changes_nothing),
        cmocka_unit_test(shifting_takes_the_oldest),
        cmocka_unit_test(splicing_moves_every_link),
        cmocka_unit_test(loop_may_remove_its_link),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
