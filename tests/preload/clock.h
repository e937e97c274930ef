// A wall clock that is wrong. The monotonic clock is left alone, as it is when somebody sets the date.

static const char *clock_order;

int clock_gettime(clockid_t clock, struct timespec *time) {
    static int (*real)(clockid_t, struct timespec *);
    if (!real) {
        real = dlsym(RTLD_NEXT, "clock_gettime");
    }
    int failed = real(clock, time), earlier_errno = errno;
    uint64_t seconds;
    // A negative number has wrapped around, and so does the sum.
    if (!failed && clock == CLOCK_REALTIME && read_number(clock_order, &seconds)) {
        time->tv_sec += seconds;
    }
    errno = earlier_errno;
    return failed;
}
