// A disk that fills up, fails, stalls and can lose power, for one data folder. tests/process/harness/disks.rs preloads it
// into each node, and a script can do the same:
//
//   cc -shared -fPIC -O1 -o disk.so tests/preload/disk.c
//   ln -sfn $((6 << 30)) size
//   LD_PRELOAD=$PWD/disk.so DISK_FOLDER=data DISK_SIZE=size DISK_COUNTERS=counters flotilla serve --data-dir data &
//   read -r used written refused < <(od -An -tu8 -w24 counters)
//
// Each variable names a path. Only the first is required.
//   DISK_FOLDER      The data folder. Its parent must exist. While the process runs, no other may add or delete its files.
//   DISK_COUNTERS    A file of three native 64-bit numbers, which are always current: the room that the folder's files
//                    take, the bytes that were written to them, and the calls that failed with ENOSPC. The last two go
//                    on counting across restarts.
//   DISK_JOURNAL     A file that gains a line for each fsync and each change of a name. See journal.h.
//   DISK_ATTIC       A folder on the same file system, which keeps deleted files until their directory is synced.
//
// The others name orders. An order is a symbolic link whose target is its value, and it holds while the link exists.
//   DISK_SIZE        The disk's size in bytes. statvfs reports it, and a write, fallocate or ftruncate that needs more
//                    room fails with ENOSPC. A write that fits in part is short, as on a real disk. See space.h.
//   DISK_TAKEN       How many of those bytes another program has taken.
//   DISK_FREE        The free bytes that statvfs reports, whatever the truth is. It makes no write fail.
//   DISK_FAILING     A shell pattern, in which * also matches slashes. Fsyncs of the paths that match it fail with EIO.
//   DISK_STALLED     An fsync waits if it has at least this many bytes to sync. With 0, all of them wait.
//   DISK_STUCK       A pattern like that of DISK_FAILING. Fsyncs of the paths that match it wait.
//   DISK_SLOW        Each fsync takes this many milliseconds longer.
//   DISK_CLOCK       The process's wall clock is this many seconds ahead, or behind if the number is negative.
//   DISK_INDIRECT    With any value, no file opens with O_DIRECT.
//   DISK_DESCRIPTORS The soft and hard RLIMIT_NOFILE. It is read when the process starts.
//
// sync_file_range promises nothing, so it counts for nothing. Writes through mmap, stdio or copy_file_range are not seen:
// they never fail, and their room is counted at the file's next fsync.

#undef _FORTIFY_SOURCE
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <ftw.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#include "orders.h"

#include "clock.h"
#include "journal.h"
#include "space.h"

_Static_assert(sizeof(off_t) == 8, "each call stands in for its 64-bit variant too");
#define SAME_AS(function) __attribute__((alias(#function)))

static char folder[PATH_MAX];
static const char *failing_order, *stalled_order, *stuck_order, *slow_order, *free_order, *indirect_order;
// Guards space.h and journal.h. It is held while a name changes, so that the journal has the changes in their true order.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

// ---- Paths

// A name in a directory.
struct place {
    char path[PATH_MAX], directory[ID];
    const char *name;
};

static bool is_inside(const char *real_path) {
    size_t length = strlen(folder);
    return length && !strncmp(real_path, folder, length) && (!real_path[length] || real_path[length] == '/');
}

// Resolves all of a path but its last name. Returns false if that directory does not exist.
static bool resolve(int base, const char *path, struct place *place) {
    char given[PATH_MAX];
    if (*path == '/' || base == AT_FDCWD) {
        snprintf(given, sizeof given, "%s/%s", *path == '/' ? "/" : ".", path);
    } else {
        snprintf(given, sizeof given, "/proc/self/fd/%d/%s", base, path);
    }
    char *slash = strrchr(given, '/');
    *slash = 0;
    if (!realpath(given, place->path) || strlen(place->path) + strlen(slash + 1) + 2 > PATH_MAX) {
        return false;
    }
    identify(AT_FDCWD, place->path, place->directory);
    place->name = strcpy(stpcpy(strchr(place->path, 0), "/"), slash + 1);
    return true;
}

static bool locate(int base, const char *path, struct place *place) {
    return *folder && resolve(base, path, place) && is_inside(place->path);
}

static bool is_file(const char *path, struct stat *status) {
    return !lstat(path, status) && S_ISREG(status->st_mode);
}

// Takes the lock only if the descriptor is for one of the folder's files. A signal handler may write to a socket.
static struct file *lock_file(int descriptor, struct stat *status) {
    if (!*folder || fstat(descriptor, status) || !S_ISREG(status->st_mode)) {
        return NULL;
    }
    pthread_mutex_lock(&lock);
    struct file *file = find(status);
    if (!file) {
        pthread_mutex_unlock(&lock);
    }
    return file;
}

// ---- The start

static int count_file(const char *path, const struct stat *status, int kind, struct FTW *position) {
    if (kind == FTW_F && S_ISREG(status->st_mode)) {
        add_name(status);
    }
    return 0;
}

static void require(bool holds, const char *variable) {
    if (!holds) {
        fprintf(stderr, "tests/preload/disk.c: %s is missing or unusable: %m\n", variable);
        abort();
    }
}

__attribute__((constructor)) static void start(void) {
    size_order = getenv("DISK_SIZE");
    taken_order = getenv("DISK_TAKEN");
    free_order = getenv("DISK_FREE");
    failing_order = getenv("DISK_FAILING");
    stalled_order = getenv("DISK_STALLED");
    stuck_order = getenv("DISK_STUCK");
    slow_order = getenv("DISK_SLOW");
    clock_order = getenv("DISK_CLOCK");
    indirect_order = getenv("DISK_INDIRECT");
    const char *path;
    if ((path = getenv("DISK_JOURNAL"))) {
        require((journal = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600)) >= 0, "DISK_JOURNAL");
    }
    if ((attic = getenv("DISK_ATTIC"))) {
        require(!mkdir(attic, 0700) || errno == EEXIST, "DISK_ATTIC");
    }
    struct counters *shared = counters;
    if ((path = getenv("DISK_COUNTERS"))) {
        int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
        require(file >= 0 && !ftruncate(file, sizeof *shared), "DISK_COUNTERS");
        shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        require(shared != MAP_FAILED, "DISK_COUNTERS");
        close(file);
    }
    struct place place;
    path = getenv("DISK_FOLDER");
    require(path && (realpath(path, place.path) || resolve(AT_FDCWD, path, &place)), "DISK_FOLDER");
    nftw(place.path, count_file, 8, FTW_PHYS);
    counters = shared;
    counters->used = used;
    strcpy(folder, place.path);
    uint64_t limit;
    if (read_number(getenv("DISK_DESCRIPTORS"), &limit)) {
        require(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit, limit}), "DISK_DESCRIPTORS");
    }
}

// ---- Opening and closing

static int open_file(int base, const char *path, int flags, va_list rest) {
    mode_t mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
    char text[NAME_MAX], id[ID];
    if (flags & O_DIRECT && read_order(indirect_order, text)) {
        errno = EINVAL;
        return -1;
    }
    struct place place;
    struct stat status;
    if (!(flags & (O_CREAT | O_TRUNC)) || !locate(base, path, &place)) {
        int descriptor = syscall(SYS_openat, base, path, flags, mode);
        struct file *file = descriptor < 0 ? NULL : lock_file(descriptor, &status);
        if (file) {
            set_opened(descriptor, file);
            pthread_mutex_unlock(&lock);
        }
        return descriptor;
    }
    pthread_mutex_lock(&lock);
    bool existed = is_file(place.path, &status);
    if (existed && flags & O_TRUNC) {
        note("cut\t%s\t0", identify(AT_FDCWD, place.path, id));
    }
    int descriptor = syscall(SYS_openat, base, path, flags, mode);
    if (descriptor >= 0 && !fstat(descriptor, &status) && S_ISREG(status.st_mode)) {
        struct file *file = existed && find(&status) ? find(&status) : add_name(&status);
        set_opened(descriptor, file);
        if (!existed) {
            note("named\t%s\t%s\t%s", identify(descriptor, "", id), place.directory, place.name);
        } else if (flags & O_TRUNC) {
            set_room(file, 0);
        }
    }
    pthread_mutex_unlock(&lock);
    return descriptor;
}

int open(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int descriptor = open_file(AT_FDCWD, path, flags, rest);
    va_end(rest);
    return descriptor;
}

int openat(int base, const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int descriptor = open_file(base, path, flags, rest);
    va_end(rest);
    return descriptor;
}

int open64(const char *, int, ...) SAME_AS(open);
int openat64(int, const char *, int, ...) SAME_AS(openat);

static void let_go(int descriptor) {
    if (descriptor >= 0 && descriptor < MAX_DESCRIPTORS && opened[descriptor]) {
        pthread_mutex_lock(&lock);
        set_opened(descriptor, NULL);
        pthread_mutex_unlock(&lock);
    }
}

int close(int descriptor) {
    let_go(descriptor);
    return syscall(SYS_close, descriptor);
}

int fclose(FILE *stream) {
    int (*real)(FILE *) = dlsym(RTLD_NEXT, "fclose");
    let_go(fileno(stream));
    return real(stream);
}

// ---- Writing

// With an offset of -1, it writes at the descriptor's position.
static ssize_t write_through(int descriptor, const struct iovec *parts, int count, off_t offset) {
    return offset < 0 ? syscall(SYS_writev, descriptor, parts, count)
                      : syscall(SYS_pwritev, descriptor, parts, count, offset, 0L);
}

static ssize_t write_parts(int descriptor, const struct iovec *parts, int count, off_t offset) {
    struct stat status;
    size_t length = 0;
    for (int part = 0; part < count; part++) {
        length += parts[part].iov_len;
    }
    struct file *file = length ? lock_file(descriptor, &status) : NULL;
    if (!file) {
        return write_through(descriptor, parts, count, offset);
    }
    bool appends = fcntl(descriptor, F_GETFL) & O_APPEND;
    off_t start = appends ? status.st_size : offset < 0 ? lseek(descriptor, 0, SEEK_CUR) : offset;
    int64_t end = grow(file, start + 1, start + length);
    if (end > start && start < status.st_size) {
        note_overwrite(descriptor, start, end - start);
    }
    file->unsynced += MAX(end - start, 0);
    pthread_mutex_unlock(&lock);
    if (end < 0) {
        return -1;
    }
    struct iovec fitting[count];
    size_t room = end - start;
    for (int part = 0; part < count; part++) {
        fitting[part] = (struct iovec){parts[part].iov_base, MIN(parts[part].iov_len, room)};
        room -= fitting[part].iov_len;
    }
    ssize_t written = write_through(descriptor, fitting, count, offset);
    __atomic_fetch_add(&counters->written, MAX(written, 0), __ATOMIC_RELAXED);
    return written;
}

ssize_t write(int descriptor, const void *bytes, size_t length) {
    return write_parts(descriptor, &(struct iovec){(void *)bytes, length}, 1, -1);
}

ssize_t writev(int descriptor, const struct iovec *parts, int count) {
    return write_parts(descriptor, parts, count, -1);
}

ssize_t pwrite(int descriptor, const void *bytes, size_t length, off_t offset) {
    return write_parts(descriptor, &(struct iovec){(void *)bytes, length}, 1, offset);
}

ssize_t pwritev(int descriptor, const struct iovec *parts, int count, off_t offset) {
    return write_parts(descriptor, parts, count, offset);
}

ssize_t pwrite64(int, const void *, size_t, off64_t) SAME_AS(pwrite);
ssize_t pwritev64(int, const struct iovec *, int, off64_t) SAME_AS(pwritev);

// ---- Lengths

static bool allocate(int descriptor, off_t end) {
    struct stat status;
    struct file *file = lock_file(descriptor, &status);
    if (!file) {
        return true;
    }
    bool fits = grow(file, end, end) >= 0;
    pthread_mutex_unlock(&lock);
    return fits;
}

int fallocate(int descriptor, int mode, off_t offset, off_t length) {
    if (!(mode & FALLOC_FL_PUNCH_HOLE) && !allocate(descriptor, offset + length)) {
        return -1;
    }
    return syscall(SYS_fallocate, descriptor, mode, offset, length);
}

int posix_fallocate(int descriptor, off_t offset, off_t length) {
    int (*real)(int, off_t, off_t) = dlsym(RTLD_NEXT, "posix_fallocate");
    return allocate(descriptor, offset + length) ? real(descriptor, offset, length) : ENOSPC;
}

int ftruncate(int descriptor, off_t length) {
    struct stat status;
    char id[ID];
    struct file *file = lock_file(descriptor, &status);
    if (!file) {
        return syscall(SYS_ftruncate, descriptor, length);
    }
    if (length < status.st_size) {
        note("cut\t%s\t%jd", identify(descriptor, "", id), (intmax_t)length);
    }
    int result = grow(file, length, length) < 0 ? -1 : syscall(SYS_ftruncate, descriptor, length);
    if (!result && length <= status.st_size) {
        set_room(file, length);
    }
    pthread_mutex_unlock(&lock);
    return result;
}

int truncate(const char *path, off_t length) {
    int descriptor = open(path, O_WRONLY | O_CLOEXEC);
    if (descriptor < 0) {
        return -1;
    }
    int result = ftruncate(descriptor, length);
    close(descriptor);
    return result;
}

int fallocate64(int, int, off64_t, off64_t) SAME_AS(fallocate);
int posix_fallocate64(int, off64_t, off64_t) SAME_AS(posix_fallocate);
int ftruncate64(int, off64_t) SAME_AS(ftruncate);
int truncate64(const char *, off64_t) SAME_AS(truncate);

int statvfs(const char *path, struct statvfs *found) {
    int (*real)(const char *, struct statvfs *) = dlsym(RTLD_NEXT, "statvfs");
    char real_path[PATH_MAX];
    uint64_t size, left;
    if (real(path, found)) {
        return -1;
    }
    if (!realpath(path, real_path) || !is_inside(real_path)) {
        return 0;
    }
    pthread_mutex_lock(&lock);
    if (measure(&size, &left)) {
        found->f_bsize = found->f_frsize = PAGE;
        found->f_blocks = size / PAGE;
        found->f_bfree = found->f_bavail = left / PAGE;
    }
    pthread_mutex_unlock(&lock);
    if (read_number(free_order, &left)) {
        found->f_bfree = found->f_bavail = left / found->f_frsize;
    }
    return 0;
}

int statvfs64(const char *path, struct statvfs64 *found) {
    return statvfs(path, (struct statvfs *)found);
}

// ---- Names. Those of directories are left alone.

int linkat(int old_base, const char *old_path, int base, const char *path, int flags) {
    struct place place;
    struct stat status;
    char id[ID];
    bool is_ours = locate(base, path, &place);
    pthread_mutex_lock(&lock);
    int result = syscall(SYS_linkat, old_base, old_path, base, path, flags);
    if (!result && is_ours && is_file(place.path, &status)) {
        add_name(&status);
        note("named\t%s\t%s\t%s", identify(AT_FDCWD, place.path, id), place.directory, place.name);
    }
    pthread_mutex_unlock(&lock);
    return result;
}

int unlinkat(int base, const char *path, int flags) {
    struct place place;
    struct stat status;
    char id[ID];
    if (!locate(base, path, &place)) {
        return syscall(SYS_unlinkat, base, path, flags);
    }
    pthread_mutex_lock(&lock);
    const char *kept = is_file(place.path, &status) ? keep(place.path, place.directory) : NULL;
    identify(AT_FDCWD, place.path, id);
    int result = syscall(SYS_unlinkat, base, path, flags);
    if (!result && kept) {
        remove_name(&status);
        note("removed\t%s\t%s\t%s\t%s", id, place.directory, place.name, kept);
    }
    pthread_mutex_unlock(&lock);
    return result;
}

int renameat(int old_base, const char *old_path, int base, const char *path) {
    struct place from, to;
    struct stat moved, replaced;
    char id[ID];
    bool was_ours = locate(old_base, old_path, &from), is_ours = locate(base, path, &to);
    pthread_mutex_lock(&lock);
    bool moves = !fstatat(old_base, old_path, &moved, AT_SYMLINK_NOFOLLOW) && S_ISREG(moved.st_mode);
    bool replaces = moves && is_ours && is_file(to.path, &replaced);
    // A rename from one of a file's names to another does nothing.
    if (replaces && replaced.st_ino == moved.st_ino) {
        moves = replaces = false;
    }
    const char *kept = replaces ? keep(to.path, to.directory) : "-";
    int result = syscall(SYS_renameat2, old_base, old_path, base, path, 0);
    if (!result && moves) {
        if (replaces) {
            remove_name(&replaced);
        }
        if (was_ours && is_ours) {
            identify(AT_FDCWD, to.path, id);
            note("renamed\t%s\t%s\t%s\t%s\t%s\t%s", id, to.directory, to.name, kept, from.directory, from.name);
        } else if (is_ours) {
            add_name(&moved);
        } else if (was_ours) {
            remove_name(&moved);
        }
    }
    pthread_mutex_unlock(&lock);
    return result;
}

int link(const char *old_path, const char *path) {
    return linkat(AT_FDCWD, old_path, AT_FDCWD, path, 0);
}

int unlink(const char *path) {
    return unlinkat(AT_FDCWD, path, 0);
}

int remove(const char *path) {
    return !unlink(path) ? 0 : errno == EISDIR ? rmdir(path) : -1;
}

int rename(const char *old_path, const char *path) {
    return renameat(AT_FDCWD, old_path, AT_FDCWD, path);
}

// ---- Syncing

static bool is_named_by(const char *order, int descriptor) {
    char pattern[NAME_MAX], link[32], path[PATH_MAX] = "";
    if (!read_order(order, pattern)) {
        return false;
    }
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    return readlink(link, path, sizeof path - 1) > 0 && !fnmatch(pattern, path, 0);
}

static int sync_and_note(long call, int descriptor) {
    // An fsync covers only what was done before it was called.
    struct stat before;
    uint64_t unsynced = 0, least = 0, delay_ms = 0;
    pthread_mutex_lock(&lock);
    off_t began = journal_length();
    int failed = fstat(descriptor, &before);
    struct file *file = failed ? NULL : find(&before);
    if (file) {
        set_room(file, MAX(file->room, (uint64_t)before.st_size));
        unsynced = file->unsynced;
        file->unsynced = 0;
    }
    pthread_mutex_unlock(&lock);
    while ((read_number(stalled_order, &least) && unsynced >= least) || is_named_by(stuck_order, descriptor)) {
        usleep(2000);
    }
    if (read_number(slow_order, &delay_ms)) {
        usleep(delay_ms * 1000);
    }
    if (is_named_by(failing_order, descriptor)) {
        errno = EIO;
        return -1;
    }
    if (failed || syscall(call, descriptor)) {
        return -1;
    }
    char id[ID];
    identify(descriptor, "", id);
    pthread_mutex_lock(&lock);
    note("synced\t%s\t%jd\t%jd", id, (intmax_t)before.st_size, (intmax_t)began);
    if (S_ISDIR(before.st_mode)) {
        clear_attic(id, began);
    }
    pthread_mutex_unlock(&lock);
    return 0;
}

int fsync(int descriptor) {
    return sync_and_note(SYS_fsync, descriptor);
}

int fdatasync(int descriptor) {
    return sync_and_note(SYS_fdatasync, descriptor);
}
