/* The threads of a server that is mostly idle, so that the wiping has little work to hide behind. */
#include <pthread.h>
#include <stddef.h>
#include <unistd.h>

enum { THREADS = 50, REQUESTS = 200, FRAME_WORDS = 8192 };

__attribute__((noipa)) static void serve(void)
{
    volatile long words[FRAME_WORDS];

    for (int i = 0; i < FRAME_WORDS; i++)
        words[i] = i;
    (void)words;
}

static void *work(void *unused)
{
    for (int request = 0; request < REQUESTS; request++) {
        serve();
        usleep(100000);
    }
    return unused;
}

int main(void)
{
    pthread_t threads[THREADS];

    for (int i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], NULL, work, NULL))
            return 1;
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
