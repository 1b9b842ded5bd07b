// Hands the secret to every part of the allocator, and wipes none of it itself.
#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>

#include <sys/wait.h>
#include <unistd.h>

// Each block has a size of its own, so that none is used again.
constexpr size_t SECRET_BYTES = 16, OFFSET = 48;

template <typename Block> static Block *filled(Block *block, size_t at = OFFSET)
{
    assert(pread(STDIN_FILENO, (char *)block + at, SECRET_BYTES, 0) == SECRET_BYTES);
    return block;
}

int main()
{
    assert(freopen("/etc/key", "r", stdin));
    free(filled(malloc(100)));
    free(filled(aligned_alloc(256, 256)));
    delete[] filled(new char[300]);
    std::thread([] { free(filled(malloc(400))); }).join();

    char *moving = filled((char *)malloc(500)), *fence = (char *)malloc(500);
    moving[0] = fence[0] = 7;
    moving = (char *)realloc(moving, 3000);
    assert(moving[0] == 7);
    for (size_t size = 3100; size < 300000; size += 1000)
        assert((moving = (char *)realloc(moving, size))[0] == 7);
    explicit_bzero(moving, 100);
    assert(realloc(filled(malloc(900), 800), 64));

    // The C library frees this buffer itself.
    FILE *file = fopen("/etc/key", "r");
    assert(setvbuf(file, nullptr, _IOFBF, 0) == 0 && fseek(file, 1, SEEK_SET) == 0 && fclose(file) == 0);

    if (fork() == 0) {
        free(filled(malloc(700)));
        pause();
    }
    sleep(1);
}
