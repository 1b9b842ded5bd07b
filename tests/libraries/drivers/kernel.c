/*
 * The kernel's crypto API, through AF_ALG, a keyring and fscrypt. The careless mode leaves the key
 * with the kernel. This driver runs only in a guest.
 */
#include "driver.h"

#include <fcntl.h>
#include <linux/fscrypt.h>
#include <linux/if_alg.h>
#include <linux/keyctl.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

/* The scenario has mounted an ext4 volume with the feature `encrypt` here. */
#define VOLUME "/mnt"

/* The kernel frees some keys later, from a work queue or after a grace period of RCU. */
static void let_the_kernel_finish(void)
{
    sleep(2);
}

static int keyed_algorithm(const char *type, const char *name)
{
    struct sockaddr_alg address = {.salg_family = AF_ALG};
    int algorithm = socket(AF_ALG, SOCK_SEQPACKET, 0);

    strcpy((char *)address.salg_type, type);
    strcpy((char *)address.salg_name, name);
    CHECK(!bind(algorithm, (struct sockaddr *)&address, sizeof address));
    CHECK(!setsockopt(algorithm, SOL_ALG, ALG_SET_KEY, read_hex(), KEY_SIZE));
    wipe_input();
    return algorithm;
}

static void print_answer(int algorithm, int request, ssize_t size)
{
    uint8_t answer[MESSAGE_SIZE + TAG_SIZE];

    CHECK(read(request, answer, size) == size);
    close(request);
    CLEAN_UP(close(algorithm));
    let_the_kernel_finish();
    print_hex(answer, size);
}

static void seal(const char *name)
{
    enum { IV_SIZE = sizeof(struct af_alg_iv) + NONCE_SIZE };
    int algorithm = keyed_algorithm("aead", name), request = accept(algorithm, NULL, NULL);
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(uint32_t)) + CMSG_SPACE(IV_SIZE)] = {};
    struct iovec text = {(void *)MESSAGE, MESSAGE_SIZE};
    struct msghdr message = {.msg_iov = &text, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);

    *header = (struct cmsghdr){CMSG_LEN(sizeof(uint32_t)), SOL_ALG, ALG_SET_OP};
    memcpy(CMSG_DATA(header), &(uint32_t){ALG_OP_ENCRYPT}, sizeof(uint32_t));
    header = CMSG_NXTHDR(&message, header);
    *header = (struct cmsghdr){CMSG_LEN(IV_SIZE), SOL_ALG, ALG_SET_IV};
    memcpy(CMSG_DATA(header), &(uint32_t){NONCE_SIZE}, sizeof(uint32_t));
    memcpy(CMSG_DATA(header) + sizeof(uint32_t), NONCE, NONCE_SIZE);
    CHECK(sendmsg(request, &message, 0) == MESSAGE_SIZE);
    print_answer(algorithm, request, MESSAGE_SIZE + TAG_SIZE);
}

static void aes_gcm(void)
{
    seal("gcm(aes)");
}

static void chacha20_poly1305(void)
{
    seal("rfc7539(chacha20,poly1305)");
}

static void hmac(void)
{
    int algorithm = keyed_algorithm("hash", "hmac(sha256)"), request = accept(algorithm, NULL, NULL);

    CHECK(write(request, MESSAGE, MESSAGE_SIZE) == MESSAGE_SIZE);
    print_answer(algorithm, request, DIGEST_SIZE);
}

static void rsa(void)
{
    struct sockaddr_alg sha256 = {.salg_family = AF_ALG, .salg_type = "hash", .salg_name = "sha256"};
    int algorithm = socket(AF_ALG, SOCK_SEQPACKET, 0), request;
    uint8_t digest[DIGEST_SIZE], signature[256];
    struct keyctl_pkey_params sizes = {.in_len = sizeof digest, .out_len = sizeof signature};

    CHECK(!bind(algorithm, (struct sockaddr *)&sha256, sizeof sha256));
    request = accept(algorithm, NULL, NULL);
    CHECK(write(request, MESSAGE, MESSAGE_SIZE) == MESSAGE_SIZE && read(request, digest, DIGEST_SIZE) == DIGEST_SIZE);
    sizes.key_id = syscall(SYS_add_key, "asymmetric", "signer", decoded, read_pem_as_der(), KEY_SPEC_PROCESS_KEYRING);
    CHECK(sizes.key_id > 0);
    wipe_input();
    CHECK(syscall(SYS_keyctl, KEYCTL_PKEY_SIGN, &sizes, "enc=pkcs1 hash=sha256", digest, signature) == sizeof signature);
    CLEAN_UP(CHECK(!syscall(SYS_keyctl, KEYCTL_INVALIDATE, sizes.key_id)));
    let_the_kernel_finish();
    print_hex(signature, sizeof signature);
}

/* Unlocks a folder and writes a file. Prints the nonces from which their keys are derived. */
static void fscrypt(void)
{
    struct fscrypt_policy_v2 policy = {FSCRYPT_POLICY_V2, FSCRYPT_MODE_AES_256_XTS, FSCRYPT_MODE_AES_256_CTS};
    struct fscrypt_add_key_arg *addition = (void *)decoded;
    struct fscrypt_remove_key_arg removal = {};
    int volume = open(VOLUME, O_RDONLY), folder, file;
    uint8_t nonces[2][16];

    *addition = (struct fscrypt_add_key_arg){.key_spec.type = FSCRYPT_KEY_SPEC_TYPE_IDENTIFIER, .raw_size = 2 * KEY_SIZE};
    read_hex_into(addition->raw);
    CHECK(!ioctl(volume, FS_IOC_ADD_ENCRYPTION_KEY, addition));
    removal.key_spec = addition->key_spec;
    wipe_input();
    memcpy(policy.master_key_identifier, removal.key_spec.u.identifier, FSCRYPT_KEY_IDENTIFIER_SIZE);
    CHECK(!mkdir(VOLUME "/safe", 0700) && (folder = open(VOLUME "/safe", O_RDONLY)) >= 0);
    CHECK(!ioctl(folder, FS_IOC_SET_ENCRYPTION_POLICY, &policy));
    file = openat(folder, "minutes", O_WRONLY | O_CREAT, 0600);
    CHECK(write(file, MESSAGE, MESSAGE_SIZE) == MESSAGE_SIZE && !fsync(file));
    CHECK(!ioctl(folder, FS_IOC_GET_ENCRYPTION_NONCE, nonces[0]) && !ioctl(file, FS_IOC_GET_ENCRYPTION_NONCE, nonces[1]));
    close(file);
    close(folder);
    CLEAN_UP(CHECK(!ioctl(volume, FS_IOC_REMOVE_ENCRYPTION_KEY, &removal) && !removal.removal_status_flags));
    let_the_kernel_finish();
    print_hex((uint8_t *)nonces, sizeof nonces);
}

int main(int count, char **arguments)
{
    static const struct operation operations[] = {
        {"aes-gcm", aes_gcm}, {"chacha20-poly1305", chacha20_poly1305}, {"hmac", hmac}, {"rsa", rsa},
        {"fscrypt", fscrypt}, {},
    };

    return drive(arguments, "the guest's", operations);
}
