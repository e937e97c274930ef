// The orders that a test gives the disk. Each is a symbolic link whose target is its value, because a link is replaced
// in one step, and a process that has run out of descriptors can still read it.

static bool read_order(const char *link, char text[static NAME_MAX]) {
    ssize_t length = link ? readlink(link, text, NAME_MAX - 1) : -1;
    if (length >= 0) {
        text[length] = 0;
    }
    return length >= 0;
}

// Leaves `number` alone if there is no such order.
static bool read_number(const char *link, uint64_t *number) {
    char text[NAME_MAX];
    if (!read_order(link, text)) {
        return false;
    }
    *number = strtoull(text, NULL, 10);
    return true;
}
