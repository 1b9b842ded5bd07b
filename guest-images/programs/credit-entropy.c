/*
 * Tells the kernel that its random generator is ready. A deterministic machine has no timing jitter
 * to gather entropy from, so the first getrandom() might otherwise wait for ever. Then reseeds the
 * generator from the CPU, which is how a machine that was restored from the cache gets its run's seed.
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
