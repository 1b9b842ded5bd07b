/* Copies its input twice, frees one copy, and wipes the input. A second thread waits meanwhile. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define APART __attribute__((noipa))

volatile char input[16], kept[16], untouched[1 << 20];
volatile int rounds;
const char banner[1 << 20] = {[1 << 19] = 'B'};

APART static void keep(int size)
{
    for (int at = 0; at < size; at++)
        kept[at] = input[at]; /* the copy */
}

APART static void give_back(void)
{
    volatile char *block = malloc(64);

    for (int at = 0; at < 16; at++)
        block[32 + at] = input[at];
    free((void *)block);
    rounds += 100;
}

APART static void count(int round)
{
    rounds = round;
}

APART static void wipe(void)
{
    for (int at = 0; at < 16; at++)
        input[at] = 0;
}

APART static void *wait_for_ever(void *unused)
{
    for (;;)
        pause();
    return unused;
}

int main(void)
{
    pthread_t waiter;

    pthread_create(&waiter, NULL, wait_for_ever, NULL);
    usleep(1000);
    if (read(0, (void *)input, 16) != 16)
        return 1;
    keep(16);
    for (int round = 1; round <= 3; round++)
        count(round); /* the loop */
    usleep(1000);     /* the sleep */
    give_back();      /* after the sleep */
    wipe();
    return 0;
}
