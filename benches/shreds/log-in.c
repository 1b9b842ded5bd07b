/* log-in CONNECTIONS LOGINS: asks the lighttpd on the loopback for a page, as bob. */
#include <arpa/inet.h>
#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char request[] =
    "GET /page HTTP/1.1\r\nHost: example\r\nAuthorization: Basic Ym9iOmJ1aWxkZXI=\r\n\r\n";

static void log_in(int connection)
{
    char reply[1024] = "";

    if (write(connection, request, strlen(request)) < 0)
        err(1, "write");
    for (ssize_t length = 0, piece; !strstr(reply, "Welcome\n"); length += piece) {
        piece = read(connection, reply + length, sizeof reply - 1 - length);
        if (piece <= 0)
            errx(1, "the reply is: %s", reply);
    }
}

int main(int count, char **arguments)
{
    struct sockaddr_in server = {AF_INET, htons(80), {htonl(INADDR_LOOPBACK)}};

    if (count != 3)
        errx(2, "usage: log-in CONNECTIONS LOGINS");
    for (int connections = atoi(arguments[1]); connections > 0; connections--) {
        int connection = socket(AF_INET, SOCK_STREAM, 0);

        if (connect(connection, (struct sockaddr *)&server, sizeof server))
            err(1, "connect");
        for (int logins = atoi(arguments[2]); logins > 0; logins--)
            log_in(connection);
        close(connection);
    }
}
