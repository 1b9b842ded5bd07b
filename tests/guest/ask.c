/* Makes the requests of linger.h that its argument names. */
#include "guest.h"

#include <linger.h>

static volatile char key[32], early_copy[32], sent[32];

static void generate(int seed)
{
    for (size_t i = 0; i < sizeof key; i++)
        key[i] = 37 * (i + 1) * (i + 3) + seed;
}

static void copy(volatile char *to)
{
    for (size_t i = 0; i < sizeof key; i++)
        to[i] = key[i];
}

int main(int count, char **arguments)
{
    const char *what = arguments[count - 1];

    generate(1);
    if (!strcmp(what, "copy-early"))
        copy(early_copy);
    linger_taint((char *)key, sizeof key, !strcmp(what, "bad-name") ? "a b" : "key");
    linger_snapshot(!strcmp(what, "taken-name") ? "exit" : "held");
    if (!strcmp(what, "publish")) {
        linger_declare_public((char *)key, sizeof key);
        copy(sent);
    }
    for (int more = !strcmp(what, "two") + 8 * !strcmp(what, "nine"); more > 0; more--) {
        generate(1 + more);
        linger_taint((char *)key, sizeof key, "key");
        linger_snapshot("held");
    }
    if (!strcmp(what, "unmapped"))
        linger_taint((void *)PAGE, 1, "key");
    explicit_bzero((char *)key, sizeof key);
    if (!strcmp(what, "zeros"))
        linger_taint((char *)key, sizeof key, "key");
    return 0;
}
