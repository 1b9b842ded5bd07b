/*
 * Declares the kernel's random generator ready. A replayable machine has no jitter to gather, so
 * the first getrandom() might otherwise wait for ever. Then reseeds it from the CPU, which is how a
 * restored machine learns the seed of its run.
 */
#include <fcntl.h>
#include <linux/random.h>
#include <stdio.h>
#include <sys/ioctl.h>

int main(void)
{
    int bits = 256;
    int device = open("/dev/urandom", O_WRONLY);

    if (device < 0 || ioctl(device, RNDADDTOENTCNT, &bits) < 0 ||
        ioctl(device, RNDRESEEDCRNG) < 0) {
        perror("cannot credit entropy to /dev/urandom");
        return 1;
    }
    return 0;
}
