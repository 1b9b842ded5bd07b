/* Frees a secret from standard input unwiped, and overwrites it afterwards. Before that, it treats the
 * code of `free` as its argument says. It is linked statically, so no other process has that code. */
#define _GNU_SOURCE
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGE 4096

/* Tools that put a program's code on huge pages do this. */
static int move_to_anonymous_memory(void)
{
	void *code = (void *)((uintptr_t)free / PAGE * PAGE);
	void *copy = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (copy == MAP_FAILED)
		return -1;
	memcpy(copy, code, PAGE);
	if (mprotect(copy, PAGE, PROT_READ | PROT_EXEC))
		return -1;
	return mremap(copy, PAGE, PAGE, MREMAP_FIXED | MREMAP_MAYMOVE, code) == code ? 0 : -1;
}

int main(int argc, char **argv)
{
	char *block = malloc(200);

	if (argc > 1 && !strcmp(argv[1], "move") && move_to_anonymous_memory())
		return 1;
	if (read(0, block + 100, 16) != 16)
		return 1;
	if (argc > 1 && !strcmp(argv[1], "wipe"))
		explicit_bzero(block, 200);
	free(block);
	explicit_bzero(malloc(200), 200);
	return 0;
}
