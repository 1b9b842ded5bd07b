/* Copies its key out of the pool, which the compiler refuses. */
#include <fcntl.h>
#include <shreds.h>
#include <string.h>
#include <unistd.h>

char last_key[32];

int main(void)
{
    int file = open("key", O_RDONLY);

    shred_enter(0);
    char *key = spool_alloc(sizeof last_key);
    if (read(file, key, sizeof last_key) > 0)
        memcpy(last_key, key, sizeof last_key);
    spool_free(key);
    shred_exit();
    return 0;
}
