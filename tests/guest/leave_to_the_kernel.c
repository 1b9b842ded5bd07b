/* Has the kernel copy the secret to a slab object and to its stack, and exits without wiping it. */
#include "guest.h"
#include <sys/msg.h>
#include <sys/socket.h>
#include <sys/un.h>

static struct {
    long type;
    char text[SECRET_BYTES];
} message = { .type = 1 };

/* The kernel copies an address to its stack before it looks at it. */
static __attribute__((noipa)) void send_name(void)
{
    static struct sockaddr_un address = { .sun_family = AF_UNSPEC };

    assert(msgrcv(msgget(1, 0), address.sun_path + 6, SECRET_BYTES, 0, 0) == SECRET_BYTES);
    assert(connect(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&address, sizeof(address)) == -1);
}

int main(void)
{
    read_secret(message.text);
    assert(msgsnd(msgget(1, IPC_CREAT | 0600), &message, SECRET_BYTES, 0) == 0);
    send_name();
}
