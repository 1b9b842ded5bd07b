/* In the background, prints some datagrams from port 7, or prints and echoes one connection to it. */
#include "guest.h"
#include <netinet/in.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    static char buffer[65536];
    struct sockaddr_in address = { .sin_family = AF_INET, .sin_port = htons(7) };
    int datagrams = argc > 1 ? atoi(argv[1]) : 0;
    int port = socket(AF_INET, datagrams ? SOCK_DGRAM : SOCK_STREAM, 0);
    ssize_t size;

    assert(bind(port, (struct sockaddr *)&address, sizeof address) == 0);
    assert(datagrams || listen(port, 1) == 0);
    if (fork() > 0) {
        return 0;
    }
    if (datagrams) {
        while (datagrams--) {
            emit(buffer, read(port, buffer, sizeof buffer));
        }
        return 0;
    }
    port = accept(port, NULL, NULL);
    while ((size = read(port, buffer, sizeof buffer)) > 0) {
        emit(buffer, size);
        assert(write(port, buffer, size) == size);
    }
}
