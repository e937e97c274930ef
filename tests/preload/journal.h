// The journal, from which tests/process/harness/power/journal.rs works out what a power cut may undo. Every function
// here that changes it needs the lock.
//
// A kill can cut a line short, so each begins with a line break and ends with a full stop. Tabs part its fields:
//   synced     FILE LENGTH BEGAN                        BEGAN is the journal's length when the fsync was called.
//   cut        FILE LENGTH
//   overwrote  FILE OFFSET OLD_BYTES                    The bytes are in hexadecimal.
//   named      FILE DIRECTORY NAME                      A new file, or a hard link.
//   removed    FILE DIRECTORY NAME KEPT                 KEPT is the file's name in the attic.
//   renamed    FILE DIRECTORY NAME KEPT DIRECTORY NAME  The new name comes first. KEPT is for the file that had it, or "-".
// A FILE or a DIRECTORY is an inode and its time of birth, which follow it through a rename and are not both reused.

enum { ID = 48, SECTOR = 512 };

// A deleted file that waits in the attic until its directory is synced.
struct kept {
    char directory[ID], name[ID];
    off_t noted_at;
    struct kept *next;
};

static int journal = -1;
static const char *attic;
static struct kept *kept_files;

static off_t journal_length(void) {
    return lseek(journal, 0, SEEK_END);
}

__attribute__((format(printf, 1, 2))) static void note(const char *format, ...) {
    if (journal < 0) {
        return;
    }
    char line[2048] = "\n";
    va_list fields;
    va_start(fields, format);
    int length = 1 + vsnprintf(line + 1, sizeof line - 3, format, fields);
    va_end(fields);
    length = stpcpy(line + length, "\t.") - line;
    if (syscall(SYS_write, journal, line, length) != length) {
        abort();
    }
}

// With an empty path, it identifies the descriptor's own file.
static const char *identify(int descriptor, const char *path, char id[static ID]) {
    struct statx found = {0};
    statx(descriptor, path, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW, STATX_INO | STATX_BTIME, &found);
    unsigned long long born_ns =
        found.stx_mask & STATX_BTIME ? found.stx_btime.tv_sec * 1000000000ULL + found.stx_btime.tv_nsec : 0;
    snprintf(id, ID, "%llu-%llu", found.stx_ino, born_ns);
    return id;
}

// Only a write of up to a sector is noted. The descriptor may not be open for reading, so this opens another.
static void note_overwrite(int descriptor, off_t offset, size_t length) {
    char link[32], id[ID], digits[2 * SECTOR + 1];
    unsigned char old[SECTOR];
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    int reader = journal < 0 || length > SECTOR ? -1 : syscall(SYS_openat, AT_FDCWD, link, O_RDONLY | O_CLOEXEC);
    if (reader < 0) {
        return;
    }
    ssize_t found = pread(reader, old, length, offset);
    syscall(SYS_close, reader);
    for (ssize_t byte = 0; byte < found; byte++) {
        snprintf(digits + 2 * byte, 3, "%02x", old[byte]);
    }
    if (found > 0) {
        note("overwrote\t%s\t%jd\t%s", identify(descriptor, "", id), (intmax_t)offset, digits);
    }
}

// Links a file that is about to lose a name into the attic, and returns its name there.
static const char *keep(const char *path, const char directory[static ID]) {
    if (journal < 0 || !attic) {
        return "-";
    }
    struct kept *kept = malloc(sizeof *kept);
    if (!kept) {
        abort();
    }
    *kept = (struct kept){.noted_at = journal_length(), .next = kept_files};
    strcpy(kept->directory, directory);
    snprintf(kept->name, ID, "%jd", (intmax_t)kept->noted_at);
    char place[PATH_MAX];
    snprintf(place, sizeof place, "%s/%s", attic, kept->name);
    // A deletion that failed, or was never noted because of a kill, may have left that name behind.
    syscall(SYS_unlinkat, AT_FDCWD, place, 0);
    syscall(SYS_linkat, AT_FDCWD, path, AT_FDCWD, place, 0);
    kept_files = kept;
    return kept->name;
}

// Lets go of the files whose deletion an fsync of this directory has made durable.
static void clear_attic(const char directory[static ID], off_t began) {
    for (struct kept **slot = &kept_files, *kept; (kept = *slot);) {
        if (kept->noted_at >= began || strcmp(kept->directory, directory)) {
            slot = &kept->next;
            continue;
        }
        char place[PATH_MAX];
        snprintf(place, sizeof place, "%s/%s", attic, kept->name);
        syscall(SYS_unlinkat, AT_FDCWD, place, 0);
        *slot = kept->next;
        free(kept);
    }
}
