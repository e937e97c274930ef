// The room that the data folder's files take. Every function here needs the lock.
//
// A file takes whole pages, up to its end or to the end of what was allocated for it, and has no holes. It takes them
// once however many names it has, and gives them back when it has no name left and no descriptor holds it.

enum { PAGE = 4096, BUCKETS = 1 << 14, MAX_DESCRIPTORS = 1 << 20 };

struct file {
    dev_t device;
    ino_t inode;
    uint64_t room;
    // The bytes that were written to it since its last fsync began.
    uint64_t unsynced;
    unsigned names, descriptors;
    struct file *next;
};

// The layout of DISK_COUNTERS.
struct counters {
    uint64_t used, written, refused;
};

static const char *size_order, *taken_order;
static struct file *files[BUCKETS], *opened[MAX_DESCRIPTORS];
static struct counters unshared, *counters = &unshared;
// Counted afresh by each process, since anything may have happened to the folder while none ran.
static uint64_t used;

static uint64_t whole_pages(uint64_t bytes) {
    return (bytes + PAGE - 1) / PAGE * PAGE;
}

static struct file **slot_of(dev_t device, ino_t inode) {
    struct file **slot = &files[inode % BUCKETS];
    while (*slot && ((*slot)->inode != inode || (*slot)->device != device)) {
        slot = &(*slot)->next;
    }
    return slot;
}

// NULL for a file outside the data folder.
static struct file *find(const struct stat *status) {
    return *slot_of(status->st_dev, status->st_ino);
}

static void set_room(struct file *file, uint64_t bytes) {
    used += whole_pages(bytes) - file->room;
    file->room = whole_pages(bytes);
    counters->used = used;
}

static struct file *add_name(const struct stat *status) {
    struct file **slot = slot_of(status->st_dev, status->st_ino);
    if (!*slot) {
        if (!(*slot = malloc(sizeof **slot))) {
            abort();
        }
        **slot = (struct file){.device = status->st_dev, .inode = status->st_ino};
        // A process that was killed leaves behind what it had allocated past a file's end.
        set_room(*slot, MAX(status->st_size, status->st_blocks * 512));
    }
    (*slot)->names++;
    return *slot;
}

static void free_if_unused(struct file *file) {
    if (!file->names && !file->descriptors) {
        set_room(file, 0);
        *slot_of(file->device, file->inode) = file->next;
        free(file);
    }
}

static void remove_name(const struct stat *status) {
    struct file *file = find(status);
    if (file && file->names) {
        file->names--;
        free_if_unused(file);
    }
}

// With NULL, the descriptor holds none of the folder's files any more.
static void set_opened(int descriptor, struct file *file) {
    if (descriptor < 0 || descriptor >= MAX_DESCRIPTORS) {
        return;
    }
    struct file *earlier = opened[descriptor];
    if ((opened[descriptor] = file)) {
        file->descriptors++;
    }
    if (earlier) {
        earlier->descriptors--;
        free_if_unused(earlier);
    }
}

// Returns false if the disk has no size of its own.
static bool measure(uint64_t *size, uint64_t *left) {
    uint64_t taken = 0;
    if (!read_number(size_order, size)) {
        return false;
    }
    read_number(taken_order, &taken);
    *left = (*size - MIN(*size, used + taken)) / PAGE * PAGE;
    return true;
}

// Gives a file the room to reach `end`, or else to get as far as it can, provided that this is at least `least_end`.
// Returns how far that is, or -1 with ENOSPC.
static int64_t grow(struct file *file, uint64_t least_end, uint64_t end) {
    uint64_t size, left;
    if (end > file->room && measure(&size, &left)) {
        end = MIN(end, file->room + left);
    }
    if (end < least_end) {
        counters->refused++;
        errno = ENOSPC;
        return -1;
    }
    set_room(file, MAX(file->room, end));
    return end;
}
