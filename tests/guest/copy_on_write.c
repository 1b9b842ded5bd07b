/* The child's write gives it a copy of the page. Each process then wipes a part of its own. */
#include "guest.h"

int main(void)
{
    uint8_t *secret = page_border() - SECRET_BYTES;
    pid_t child;

    read_secret(secret);
    child = fork();
    if (child == 0) {
        memset(secret, 0, 4);
        emit(secret, SECRET_BYTES);
        _exit(0);
    }
    wait_for_success(child);
    memset(secret + 12, 0, 4);
    emit(secret, SECRET_BYTES);
}
