/* Loads a library by hand: maps it read-only, makes it executable with `mprotect`, and calls its entry
 * point, which makes a key. With LIBRARY defined, this file is that library. */
#ifdef LIBRARY
void make_key(unsigned char *key)
{
    for (int at = 0; at < 16; at++)
        key[at] = (at + 3) * (at + 7) * 1009 % 251;
}
#else
#include <assert.h>
#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

static unsigned char key[16];

int main(int argc, char **argv)
{
    int file = open(argv[1], O_RDONLY);
    size_t size = lseek(file, 0, SEEK_END);
    char *image = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);

    assert(image != MAP_FAILED && mprotect(image, size, PROT_READ | PROT_EXEC) == 0);
    ((void (*)(unsigned char *))(image + ((Elf64_Ehdr *)image)->e_entry))(key);
}
#endif
