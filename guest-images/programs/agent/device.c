/*
 * Exchanges messages with the player through the control device. A second serial port, the
 * doorbell, wakes the agent when the device has bytes to read.
 */
#include "agent.h"

uint32_t unread;
int doorbell;

void silence_doorbell(void)
{
    char rings[64];

    if (read(doorbell, rings, sizeof rings) < 0 && errno != EINTR)
        die("read its doorbell");
}

static void receive(void *destination, size_t length)
{
    char *next = destination;

    while (length > 0) {
        size_t count = smaller(length, inl(COUNT_PORT));

        if (count == 0)
            silence_doorbell();
        length -= count;
        __asm__ volatile("rep insb" : "+D"(next), "+c"(count) : "d"(DATA_PORT) : "memory");
    }
}

enum kind receive_header(void)
{
    struct header header;

    receive(&header, sizeof header);
    unread = header.length;
    return header.kind;
}

void receive_payload(void *destination, size_t length)
{
    receive(destination, length);
    unread -= length;
}

void discard_payload(void)
{
    while (unread > 0) {
        size_t length = smaller(unread, sizeof buffer);

        receive_payload(buffer, length);
        wipe(length);
    }
}

void transmit(const void *source, size_t length)
{
    __asm__ volatile("rep outsb" : "+S"(source), "+c"(length) : "d"(DATA_PORT) : "memory");
}

void send_message(enum kind kind, const void *payload, uint32_t length)
{
    struct header header = { kind, length };

    transmit(&header, sizeof header);
    transmit(payload, length);
}

/*
 * Discards the rest of the request first, because no answer may be sent before the whole request
 * has left the device.
 */
void send_exit(int32_t status)
{
    discard_payload();
    send_message(EXIT, &status, sizeof status);
}

void send_failure(const char *what, int error, int32_t status)
{
    const char *parts[] = { "cannot ", what, ": ", strerror(error), "\n" };

    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        send_message(OUTPUT, parts[i], strlen(parts[i]));
    send_exit(status);
}
