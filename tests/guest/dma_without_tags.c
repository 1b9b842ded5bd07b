/*
 * Has the firmware's configuration device read a request by DMA. That device carries no tags. The request
 * asks for nothing, and with an argument its unused half holds a piece of the secret.
 */
#include "guest.h"

#include <endian.h>
#include <fcntl.h>
#include <sys/io.h>

enum { ADDRESS_PORTS = 0x514, REQUEST_WORDS = 2 };

static volatile uint64_t request[REQUEST_WORDS] __attribute__((aligned(16)));
static volatile uint64_t secret[SECRET_BYTES / 8];

int main(int count, char **arguments)
{
    uint64_t entry, address = (uintptr_t)request;

    read_secret((void *)secret);
    request[1] = count > 1 ? secret[0] : 0;
    assert(pread(open("/proc/self/pagemap", O_RDONLY), &entry, 8, address / PAGE * 8) == 8);
    assert(ioperm(ADDRESS_PORTS, 8, 1) == 0);
    /* A page's frame is in the low 55 bits of its entry. Writing the low half of the address starts the DMA. */
    outl(htobe32((entry & ((1ull << 55) - 1)) * PAGE + address % PAGE), ADDRESS_PORTS + 4);
    return 0;
}
