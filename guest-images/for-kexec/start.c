/* Starts the kernel that lies beside this program, with the arguments of the running one. */
#include <err.h>
#include <fcntl.h>
#include <linux/reboot.h>
#include <sys/reboot.h>
#include <sys/syscall.h>
#include <unistd.h>

static int open_or_exit(const char *path)
{
    int file = open(path, O_RDONLY);

    if (file < 0)
        err(1, "cannot open %s", path);
    return file;
}

int main(void)
{
    char arguments[4096];
    ssize_t length = read(open_or_exit("/proc/cmdline"), arguments, sizeof arguments);

    if (length < 1)
        err(1, "cannot read the kernel's arguments");
    arguments[length - 1] = 0;
    if (syscall(SYS_kexec_file_load, open_or_exit("/usr/lib/linger/kexec/bzImage"),
                open_or_exit("/usr/lib/linger/kexec/initramfs"), length, arguments, 0UL))
        err(1, "cannot load the kernel");
    reboot(LINUX_REBOOT_CMD_KEXEC);
    err(1, "cannot start the kernel");
}
