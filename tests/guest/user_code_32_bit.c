/* Built with -m32 and no C library, which a 64-bit host may lack. */

enum { EXIT = 1, READ = 3, WRITE = 4 };

static unsigned char secret[16];
static struct {
    unsigned char pushed[4], swapped[4], high_byte[4], vector[16], x87[10], looked_up;
} out;
static unsigned char table[256] = { ['Z'] = 'z' };

static int call(int number, int first, void *second, int third)
{
    asm volatile("int $0x80" : "+a"(number) : "b"(first), "c"(second), "d"(third) : "memory");
    return number;
}

void _start(void)
{
    int got = call(READ, 0, secret, sizeof secret);

    asm volatile("mov 4(%1), %%eax; pusha; xor %%eax, %%eax; popa; mov %%eax, %0"
                 : "=m"(out.pushed) : "b"(secret) : "eax", "cc", "memory");
    asm volatile("mov (%1), %%eax; bswap %%eax; mov %%eax, %0"
                 : "=m"(out.swapped) : "b"(secret) : "eax", "memory");
    asm volatile("xor %%eax, %%eax; mov 9(%1), %%ah; mov %%eax, %0"
                 : "=m"(out.high_byte) : "b"(secret) : "eax", "cc", "memory");
    asm volatile("movdqu (%2), %%xmm7; fldt 2(%2); movdqu %%xmm7, %0; fstpt %1"
                 : "=m"(out.vector), "=m"(out.x87) : "b"(secret) : "eax", "memory");
    asm volatile("mov %1, %%al; xlat; mov %%al, %0"
                 : "=m"(out.looked_up) : "m"(secret[0]), "b"(table) : "eax", "memory");

    call(WRITE, 1, &out, sizeof out);
    call(EXIT, got != sizeof secret || out.looked_up != 'z', 0, 0);
}
