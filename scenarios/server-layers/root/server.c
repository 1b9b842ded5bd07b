/* Takes a token on each connection to port 7, and wipes only the buffer that it read it into. */
#include <fcntl.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define APART __attribute__((noipa))

enum { TOKEN_BYTES = 64, LINE_BYTES = 256 };

struct session {
    char peer[32];
    char token[TOKEN_BYTES];
};

/* The C library formats the line in a frame of its own, which no plugin has compiled. */
APART static void audit(int log, const char *token)
{
    dprintf(log, "token %s\n", token);
}

APART static int has_session(const struct session *session)
{
    return session->token[0] != 0;
}

/* It frees its copy unwiped. */
APART static int open_session(const char *token)
{
    struct session *session = calloc(1, sizeof *session);
    int is_open = session && memcpy(session->token, token, TOKEN_BYTES) && has_session(session);

    free(session);
    return is_open;
}

APART static int is_valid(const char *token)
{
    return strlen(token) >= 8;
}

/* It returns with a copy in its frame. */
APART static int verify(const char *token)
{
    char trimmed[LINE_BYTES];

    memcpy(trimmed, token, TOKEN_BYTES);
    trimmed[strcspn(trimmed, "\r\n")] = 0;
    return is_valid(trimmed);
}

APART static void serve(int client, int log)
{
    char token[TOKEN_BYTES] = "";
    int is_welcome = read(client, token, sizeof token - 1) > 0 && open_session(token);

    audit(log, token);
    is_welcome = is_welcome && verify(token);
    explicit_bzero(token, sizeof token);
    if (is_welcome && write(client, "welcome\n", 8) < 0)
        perror("write");
    close(client);
}

/* While it waits, this frame lies over that of `verify`, and most of it is never written. */
APART static int next_client(int listener)
{
    struct sockaddr_storage peers[5];
    socklen_t size = sizeof *peers;

    return accept(listener, (struct sockaddr *)&peers[4], &size);
}

int main(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(7)};
    int listener = socket(AF_INET, SOCK_STREAM, 0), log = open("/dev/null", O_WRONLY);

    if (bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, 8) || daemon(0, 0))
        return 1;
    for (;;)
        serve(next_client(listener), log);
}
