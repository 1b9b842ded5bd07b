/* Preloaded: puts the secret on a program's stack and heap, where nothing reads it. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define SECRET_SIZE 16

typedef int Start(void *main, int argc, char **argv, void *init, void *fini, void *rtld_fini,
                  void *stack_end);

int __libc_start_main(void *main, int argc, char **argv, void *init, void *fini, void *rtld_fini,
                      void *stack_end)
{
    Start *start = dlsym(RTLD_NEXT, "__libc_start_main");
    char on_stack[SECRET_SIZE], *on_heap = malloc(SECRET_SIZE);
    int secret = open("/run/secret", O_RDONLY);

    if (pread(secret, on_stack, SECRET_SIZE, 0) + pread(secret, on_heap, SECRET_SIZE, 0) !=
        2 * SECRET_SIZE) {
        abort();
    }
    close(secret);
    exit(start(main, argc, argv, init, fini, rtld_fini, stack_end));
}
