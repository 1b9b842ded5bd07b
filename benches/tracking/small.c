/* Reads its secrets and wipes them. Given a number, it then starts that many children. */
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    char secrets[256];

    if (read(STDIN_FILENO, secrets, sizeof secrets) <= 0) {
        return 1;
    }
    explicit_bzero(secrets, sizeof secrets);
    for (int left = argc > 1 ? atoi(argv[1]) : 0; left > 0; left--) {
        if (fork() == 0) {
            _exit(0);
        }
        wait(NULL);
    }
    return 0;
}
