/* A fork storm, or TCP ping-pong over loopback. Compiling this file is the third piece of work. */
#include <arpa/inet.h>
#include <assert.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define FORKS 2000
#define EXCHANGES 10000
#define MESSAGE_BYTES 100

/* Every tenth child also starts a program. */
static void fork_storm(void)
{
    for (int round = 0; round < FORKS; round++) {
        int status;

        if (fork() == 0) {
            if (round % 10 == 0)
                execl("/bin/true", "true", NULL);
            _exit(0);
        }
        assert(wait(&status) > 0 && status == 0);
    }
}

static void ping_pong(void)
{
    struct sockaddr_in address = { AF_INET, htons(9), { htonl(INADDR_LOOPBACK) } };
    int listener = socket(AF_INET, SOCK_STREAM, 0), end = socket(AF_INET, SOCK_STREAM, 0);
    char message[MESSAGE_BYTES] = "ping";
    pid_t child;

    assert(bind(listener, (void *)&address, sizeof(address)) == 0 && listen(listener, 1) == 0);
    assert(connect(end, (void *)&address, sizeof(address)) == 0);
    child = fork();
    if (child == 0)
        end = accept(listener, NULL, NULL);
    assert(setsockopt(end, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)) == 0);
    for (int round = 0; round < 2 * EXCHANGES; round++) {
        if (round % 2 == (child == 0))
            assert(write(end, message, sizeof(message)) == sizeof(message));
        else
            assert(read(end, message, sizeof(message)) == sizeof(message));
    }
    wait(NULL);
}

int main(int count, char **arguments)
{
    assert(count == 2);
    if (strcmp(arguments[1], "fork") == 0)
        fork_storm();
    else
        ping_pong();
}
