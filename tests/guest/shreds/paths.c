/* Each line that ends in a comment must get that error, and no other line any. */
#include <shreds.h>

void work(int);

int returns_early(int fails)
{
    shred_enter(0);
    if (fails)
        return -1; // leaves the shred of line 8 without shred_exit
    shred_exit();
    return 0;
}

void never_exits(void)
{
    shred_enter(0);
    work(0);
} // leaves the shred of line 17 without shred_exit

void breaks_out(int count)
{
    for (int i = 0; i < count; i++) {
        shred_enter(0);
        if (i == 3)
            break; // without shred_exit
        shred_exit();
    }
}

void nests(void)
{
    shred_enter(0);
    shred_enter(1); // shred_enter inside the shred of line 33
    shred_exit();
    shred_exit();
}

void only_exits(void)
{
    shred_exit(); // no shred_enter before it
}

void has_array(int size)
{
    shred_enter(0);
    {
        char array[size]; // variable length
        work(array[0] = 0);
    }
    shred_exit();
}

int exits_on_every_path(int way)
{
    for (int i = 0; i < 3; i++) {
        shred_enter(i);
        char scoped[4] = "";
        if (way == scoped[i]) {
            shred_exit();
            return i;
        }
        if (way < 0)
            __builtin_trap();
        shred_exit();
    }
    return -1;
}
