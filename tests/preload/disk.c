// Preloaded into a node by tests/process/harness/disks.rs. It notes how much of each file has been fsynced, and makes the
// disk misbehave on demand. sync_file_range and fallocate promise nothing, so they count for nothing.
//
// Each of these variables names a file:
//   DISK_JOURNAL  gains a line for each fsync: the synced file's inode, its time of birth, and its length.
//   DISK_FAILING  while it exists, holds the ending of the paths whose fsyncs fail.
//   DISK_STALLED  while it exists, fsyncs wait.
//   DISK_FREE     while it exists, holds the number of free bytes that statvfs reports. Writes still succeed.
//   DISK_INDIRECT while it exists, no file opens with O_DIRECT.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

static int journal;
static const char *failing, *stalled, *free_space, *indirect;

static const char *required(const char *variable) {
    const char *path = getenv(variable);
    if (!path) {
        abort();
    }
    return path;
}

__attribute__((constructor)) static void start(void) {
    failing = required("DISK_FAILING");
    stalled = required("DISK_STALLED");
    free_space = required("DISK_FREE");
    indirect = required("DISK_INDIRECT");
    if ((journal = open(required("DISK_JOURNAL"), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600)) < 0) {
        abort();
    }
}

// Reads a control file as a string, and returns its length: 0 if there is no such file.
static ssize_t read_order(const char *path, char text[static NAME_MAX]) {
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) {
        return 0;
    }
    ssize_t length = read(file, text, NAME_MAX - 1);
    if (length < 0) {
        abort();
    }
    close(file);
    text[length] = 0;
    return length;
}

static bool must_fail(int file) {
    char ending[NAME_MAX], link[32], path[PATH_MAX];
    ssize_t ending_length = read_order(failing, ending);
    if (!ending_length) {
        return false;
    }
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    ssize_t length = readlink(link, path, sizeof path);
    return length >= ending_length && !memcmp(path + length - ending_length, ending, ending_length);
}

static int sync_and_note(long call, int file) {
    while (!access(stalled, F_OK)) {
        usleep(2000);
    }
    if (must_fail(file)) {
        errno = EIO;
        return -1;
    }
    // An fsync covers only what was written before it began.
    struct statx before;
    if (statx(file, "", AT_EMPTY_PATH, STATX_INO | STATX_SIZE | STATX_BTIME, &before) || syscall(call, file)) {
        return -1;
    }
    unsigned long long born_ns =
        before.stx_mask & STATX_BTIME ? before.stx_btime.tv_sec * 1000000000ULL + before.stx_btime.tv_nsec : 0;
    // A kill can cut a write short between two pages, and lines of 64 bytes never straddle them.
    char line[80];
    int length = snprintf(line, sizeof line, "%020llu %020llu %021llu\n", before.stx_ino, born_ns, before.stx_size);
    if (write(journal, line, length) != length) {
        abort();
    }
    return 0;
}

int fsync(int file) {
    return sync_and_note(SYS_fsync, file);
}

int fdatasync(int file) {
    return sync_and_note(SYS_fdatasync, file);
}

int statvfs(const char *path, struct statvfs *found) {
    int (*real)(const char *, struct statvfs *) = dlsym(RTLD_NEXT, "statvfs");
    char bytes[NAME_MAX];
    if (real(path, found)) {
        return -1;
    }
    if (read_order(free_space, bytes)) {
        found->f_bfree = found->f_bavail = strtoull(bytes, NULL, 10) / found->f_frsize;
    }
    return 0;
}

int open(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & (O_CREAT | O_TMPFILE) ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    if (flags & O_DIRECT && !access(indirect, F_OK)) {
        errno = EINVAL;
        return -1;
    }
    return syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}
