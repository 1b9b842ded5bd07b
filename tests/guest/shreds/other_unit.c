#include <shreds.h>
#include <unistd.h>

int can_read(const void *address)
{
    int ends[2], can = !pipe(ends) && write(ends[1], address, 1) == 1;

    close(ends[0]);
    close(ends[1]);
    return can;
}

int can_read_in_other_unit(const void *address)
{
    int can;

    shred_enter(0);
    can = can_read(address);
    shred_exit();
    return can;
}

/* With a true record, but of another call. */
void call_unrecorded(void)
{
    extern const char __start_shred_sites[];
    void (*volatile enter)(unsigned, void *, const void *) = (void *)shred_enter;

    enter(0, NULL, __start_shred_sites);
}
