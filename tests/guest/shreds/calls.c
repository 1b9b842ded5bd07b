/* Each line that ends in a comment must get that error, and no other line any. */
#include <setjmp.h>
#include <shreds.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

jmp_buf back;
float (*hook)(float);

static void give_up(void)
{
    longjmp(back, 1); // leaves the shred without shred_exit
}

void other_shred(void)
{
    shred_enter(1);
    shred_exit();
}

void calls(int way)
{
    shred_enter(0);
    if (way == 1)
        give_up();
    if (way == 2)
        exit(0); // `exit` leaves the shred
    if (way == 3)
        way = fork(); // to another task
    sigprocmask(SIG_SETMASK, NULL, NULL); // let a signal into
    other_shred(); // shreds do not nest
    hook(0); // takes the address of no function
    shred_exit();
}
