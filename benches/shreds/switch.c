/* Prints the nanoseconds that one system call takes, an empty shred, and one whose pool needs a key. */
#include <shreds.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

static double each(int times, int pools)
{
    double start = now();

    for (int i = 0; i < times; i++) {
        if (pools) {
            shred_enter(i % pools);
            shred_exit();
        } else {
            getppid();
        }
    }
    return (now() - start) / times;
}

int main(void)
{
    /* There are 15 keys. */
    each(16, 16);
    printf("%f %f %f\n", each(100000, 0), each(100000, 1), each(5000, 16));
}
