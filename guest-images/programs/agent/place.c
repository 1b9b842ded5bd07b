/*
 * PLACE creates a file and reports its disk blocks, which the player then fills. The path is not a
 * secret.
 */
#include "agent.h"

static int create_with_parents(char *path)
{
    for (char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0755);
        *slash = '/';
    }
    /* O_NONBLOCK keeps this from hanging if the path is a FIFO. */
    return open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NONBLOCK | O_CLOEXEC, 0644);
}

static bool is_on_root_disk(int file)
{
    struct stat root, status;

    return stat("/", &root) == 0 && fstat(file, &status) == 0 && S_ISREG(status.st_mode) &&
           status.st_dev == root.st_dev;
}

/* fallocate() would not do: its blocks read as zeros whatever the player writes to them. */
static bool write_zeros(int file, uint64_t size)
{
    while (size > 0) {
        ssize_t written = write(file, buffer, smaller(size, sizeof buffer));

        if (written < 0)
            return false;
        size -= written;
    }
    return fsync(file) == 0;
}

static struct fiemap *map_extents(int file)
{
    struct fiemap count = { .fm_length = FIEMAP_MAX_OFFSET, .fm_flags = FIEMAP_FLAG_SYNC };

    if (ioctl(file, FS_IOC_FIEMAP, &count) < 0)
        return NULL;
    struct fiemap *map =
        calloc(1, sizeof *map + count.fm_mapped_extents * sizeof(struct fiemap_extent));
    if (!map)
        return NULL;
    map->fm_length = FIEMAP_MAX_OFFSET;
    map->fm_extent_count = count.fm_mapped_extents;
    if (ioctl(file, FS_IOC_FIEMAP, map) == 0)
        return map;
    free(map);
    return NULL;
}

/* The last extent is cut short, so that the lengths add up to exactly `size`. */
static void send_extents(const struct fiemap *map, uint64_t size)
{
    uint64_t pair[2];
    struct header header = { EXTENTS, map->fm_mapped_extents * sizeof pair };

    transmit(&header, sizeof header);
    for (uint32_t i = 0; i < map->fm_mapped_extents; i++) {
        pair[0] = map->fm_extents[i].fe_physical;
        pair[1] = smaller(map->fm_extents[i].fe_length, size);
        size -= pair[1];
        transmit(pair, sizeof pair);
    }
}

static void place_in(int file, uint64_t size)
{
    if (!is_on_root_disk(file))
        return send_failure("place anything but a file on the root disk", EXDEV, STATUS_FAILED);
    if (!write_zeros(file, size))
        return send_failure("write the file", errno, STATUS_FAILED);
    int error = posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
    if (error)
        return send_failure("drop the file from the page cache", error, STATUS_FAILED);
    struct fiemap *map = map_extents(file);
    if (!map)
        return send_failure("find the file's blocks", errno, STATUS_FAILED);
    send_extents(map, size);
    free(map);
}

void place(void)
{
    uint64_t size;

    if (unread < sizeof size)
        return send_failure("read the request", EBADMSG, STATUS_FAILED);
    receive_payload(&size, sizeof size);
    size_t length = unread;
    if (length >= PATH_MAX)
        return send_failure("create the file", ENAMETOOLONG, STATUS_FAILED);

    receive_payload(buffer, length);
    int file = create_with_parents(buffer);
    int error = errno;
    wipe(length);
    if (file < 0)
        return send_failure("create the file", error, STATUS_FAILED);
    place_in(file, size);
    close(file);
}
