/*
 * What the drivers in C share. A driver reads a key from standard input, does one operation with it,
 * and prints the result in hex. In both modes it wipes its input as soon as the library has the key.
 * Only the careful mode cleans up what the library has made.
 *
 * usage: DRIVER OPERATION careless|careful
 *        DRIVER version
 */
#define _GNU_SOURCE
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { KEY_SIZE = 32, NONCE_SIZE = 12, TAG_SIZE = 16, DIGEST_SIZE = 32, SIGNATURE_ROOM = 512 };
enum { MESSAGE_SIZE = 48, SALT_SIZE = 16, INFO_SIZE = 7, PBKDF2_ROUNDS = 10, ARGON2_KIB = 64 };

/* witness/operations.py has the same values. The peer is Bob of RFC 7748. */
static const uint8_t MESSAGE[] = "The minutes of the meeting are in the blue safe.";
static const uint8_t SALT[] = "a pinch of salt.";
static const uint8_t INFO[] = "minutes";
static const uint8_t NONCE[] = "used once...";
static const uint8_t PEER[] = "\xde\x9e\xdb\x7d\x7b\x7d\xc1\xb4\xd3\x5b\x61\xc2\xec\xe4\x35\x37"
                              "\x3f\x83\x43\xc8\x5b\x78\x67\x4d\xad\xfc\x7e\x14\x6f\x88\x2b\x4f";

#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "failed: %s\n", #condition), exit(1)))
#define CLEAN_UP(call) do { if (is_careful) call; } while (0)

/* The driver's own decoding leaves nothing in the registers. */
#define TRACELESS __attribute__((noinline, unused, zero_call_used_regs("all")))

static bool is_careful;
static uint8_t input[4096], decoded[2048];
static size_t input_size;

static inline uint8_t *read_input(void)
{
    for (ssize_t got; (got = read(STDIN_FILENO, input + input_size, sizeof input - 1 - input_size)) > 0;)
        input_size += got;
    return input;
}

static inline void wipe_input(void)
{
    explicit_bzero(input, sizeof input);
    explicit_bzero(decoded, sizeof decoded);
}

static TRACELESS void read_hex_into(uint8_t *key)
{
    const uint8_t *text = read_input();

    for (size_t at = 0; at < input_size / 2 * 2; at++)
        key[at / 2] = key[at / 2] << 4 | (text[at] <= '9' ? text[at] - '0' : text[at] - 'a' + 10);
}

static inline uint8_t *read_hex(void)
{
    read_hex_into(decoded);
    return decoded;
}

/* For a library that cannot read PEM. Puts the DER in `decoded`, and returns its size. */
static TRACELESS size_t read_pem_as_der(void)
{
    const uint8_t *text = read_input();
    size_t size = 0;

    while (*text++ != '\n')
        CHECK(*text);
    for (unsigned bits = 0, count = 0; *text && *text != '=' && *text != '-'; text++) {
        if (*text == '\n')
            continue;
        bits = bits << 6 | (*text >= 'a' ? *text - 'a' + 26 : *text >= 'A' ? *text - 'A'
                            : *text >= '0' ? *text - '0' + 52 : *text == '+' ? 62 : 63);
        if ((count += 6) >= 8)
            decoded[size++] = bits >> (count -= 8);
    }
    return size;
}

static inline void print_hex(const uint8_t *bytes, size_t size)
{
    while (size--)
        printf("%02x", *bytes++);
}

struct operation {
    const char *name;
    void (*run)(void);
};

/* `operations` ends with an empty one. */
static inline int drive(char **arguments, const char *version, const struct operation *operations)
{
    CHECK(arguments[1]);
    if (!strcmp(arguments[1], "version"))
        return puts(version) < 0;
    CHECK(arguments[2]);
    is_careful = !strcmp(arguments[2], "careful");
    CHECK(is_careful || !strcmp(arguments[2], "careless"));
    while (operations->name && strcmp(operations->name, arguments[1]))
        operations++;
    CHECK(operations->name);
    operations->run();
    return puts("") < 0;
}
