/* Each line that ends in a comment must get that error, and no other line any. */
#include <shreds.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct wide {
    char bytes[64];
};

struct handle {
    SPOOL_FIELD char *key;
    char *plain;
    int uses;
};

static char *key, copy[64];
int table[256], total;
void unseen(const void *);

static void move(char *to, const char *from)
{
    *to = *from; // flows to memory outside the pool, and is not declared with shred_public (called from line 62)
}

static void move_harmlessly(char *to, const char *from)
{
    *to = *from;
}

static int first_of(struct wide value)
{
    return value.bytes[0];
}

static void keep(char byte)
{
    copy[0] = byte; // flows to memory outside
}

void (*const keeper)(char) = keep;

void load(void)
{
    shred_enter(0);
    key = spool_alloc(64);
    total = read(0, key, 64);
    shred_exit();
}

int leaks(char *out, struct handle *handle, void (*callback)(char), int way)
{
    int result;

    shred_enter(0);
    char local[64], from_file[8];
    strcpy(local, key);
    *out = key[0]; // flows to memory outside
    move(out, local);
    memcpy(copy, local, way); // flows to memory outside
    memset(out, key[0], 1); // flows to memory outside
    *(struct wide *)out = *(struct wide *)key; // flows to memory outside
    result = key[0] ^ 0x55; // flows to memory outside
    total = table[(unsigned char)key[0]]; // flows to memory outside
    table[(unsigned char)key[0]] = 1; // flows to memory outside
    total = strlen(key); // flows to memory outside
    total = first_of(*(struct wide *)key); // flows to memory outside
    total = handle->key[0]; // flows to memory outside
    *(way ? key : out) = key[1]; // flows to memory outside
    __atomic_fetch_add(&total, key[0], __ATOMIC_RELAXED); // flows to memory outside
    if (read(0, from_file, sizeof from_file) > 0)
        total = from_file[0]; // flows to memory outside
    callback(key[0]);
    printf("%d", key[0]); // passed to `printf`
    unseen(local); // passed to `unseen`
    unseen(&(char *){ key }); // passed to `unseen`
    total = write(1, key, 64); // passed to `write`
    handle->plain = key; // cannot be followed
    total = (uintptr_t)key + 1; // cannot be followed
    handle->key = malloc(1); // SPOOL_FIELD is given
    shred_exit();
    return result;
}

char *gives_away(void)
{
    return key; // cannot be followed
}

int keeps_to_the_rules(char *out, struct handle *handle, const char *guess)
{
    int is_same = 0;

    shred_enter(0);
    struct stat status;
    struct node {
        struct node *next;
        char value;
    } *list = spool_alloc(sizeof *list);
    list->next = spool_alloc(sizeof *list);
    list->next->value = table[(unsigned char)key[0]];
    move_harmlessly(&list->value, key);
    move_harmlessly(out, guess);
    handle->key = spool_alloc(64);
    handle->uses++;
    memcpy(handle->key, key, strchr(key, '\n') - key);
    if (fstat(0, &status) == 0)
        total = status.st_size;
    if (strcmp(guess, key) == 0)
        is_same = 1;
    *out = shred_public(key[0] ^ *guess);
    unseen(shred_public(key));
    spool_free(handle->key);
    handle->key = NULL;
    shred_exit();
    return is_same;
}
