// Preloaded into a node by writes.py. It counts the bytes that the node passes to write calls on files, which the kernel
// does not: /proc/PID/io has one count that includes sockets, and another that rounds each sync up to whole pages.
//
//   WRITE_COUNTS  names a file that holds a `struct counts`, which this keeps up to date.
//   WRITE_DEVICE  is the number of the device whose files count.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

static struct counts {
    _Atomic uint64_t bytes, calls_without_room;
} *counts;
static dev_t device;

__attribute__((constructor)) static void start(void) {
    const char *path = getenv("WRITE_COUNTS"), *number = getenv("WRITE_DEVICE");
    int file = path && number ? open(path, O_RDWR | O_CLOEXEC) : -1;
    if (file < 0 || (counts = mmap(NULL, sizeof *counts, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)) == MAP_FAILED) {
        abort();
    }
    close(file);
    device = strtoull(number, NULL, 10);
}

// Standard error is the node's log, which is a file too.
static ssize_t counted(int file, ssize_t written) {
    struct stat status;
    if (!counts || file <= STDERR_FILENO) {
        return written;
    }
    if (written < 0 && errno == ENOSPC) {
        counts->calls_without_room++;
    } else if (written > 0 && !fstat(file, &status) && S_ISREG(status.st_mode) && status.st_dev == device) {
        counts->bytes += written;
    }
    return written;
}

#define COUNT(name, parameters, ...)                     \
    ssize_t name parameters {                            \
        static __typeof__(name) *_Atomic next;           \
        if (!next) {                                     \
            next = dlsym(RTLD_NEXT, #name);              \
        }                                                \
        return counted(file, next(file, __VA_ARGS__));   \
    }

COUNT(write, (int file, const void *bytes, size_t length), bytes, length)
COUNT(pwrite, (int file, const void *bytes, size_t length, off_t offset), bytes, length, offset)
COUNT(pwrite64, (int file, const void *bytes, size_t length, off64_t offset), bytes, length, offset)
COUNT(writev, (int file, const struct iovec *parts, int count), parts, count)
COUNT(pwritev, (int file, const struct iovec *parts, int count, off_t offset), parts, count, offset)
COUNT(pwritev64, (int file, const struct iovec *parts, int count, off64_t offset), parts, count, offset)
