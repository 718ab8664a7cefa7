// Runs the tests, or those whose names contain the argument, each in a process of its own.
#include "support.h"

#include <inttypes.h>
#include <sys/wait.h>
#include <time.h>

enum { LIMIT_SECONDS = 40 };

static struct {
    const char *name;
    void (*run)(void);
} tests[256];
static size_t test_count;

static void *blocks[1 << 14];
static size_t block_count;

void add_test(const char *name, void (*test)(void)) {
    CHECK(test_count < COUNT(tests));
    tests[test_count].name = name;
    tests[test_count++].run = test;
}

void check(bool holds, const char *text, const char *file, int line) {
    if (!holds) {
        fprintf(stderr, "%s:%d: failed: %s\n", file, line, text);
        _exit(1);
    }
}

void expect(int64_t wanted, int64_t got, const char *text, const char *file, int line) {
    if (got != wanted) {
        fprintf(stderr, "got %" PRId64 ", not %" PRId64 "\n", got, wanted);
        if (got < -1 && got > -1000) fprintf(stderr, "that is: %s\n", fi_strerror((int)-got));
    }
    check(got == wanted, text, file, line);
}

double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

uint8_t *allocate(size_t size) {
    CHECK(block_count < COUNT(blocks) && (blocks[block_count] = malloc(size)));
    return memset(blocks[block_count++], GARBAGE, size);
}

// It has no short period, so a piece that lands in the wrong place shows.
static uint8_t byte_at(unsigned seed, size_t index) {
    uint32_t mixed = ((uint32_t)index + seed * 0x01000193u + 1) * 0x9E3779B1u;
    return (mixed ^ mixed >> 15) * 0x85EBCA6Bu >> 24;
}

uint8_t *pattern(unsigned seed, size_t size) {
    uint8_t *bytes = allocate(size);
    for (size_t i = 0; i < size; i++) bytes[i] = byte_at(seed, i);
    return bytes;
}

bool is_pattern(const void *bytes, unsigned seed, size_t size) {
    for (size_t i = 0; i < size; i++) {
        if (((const uint8_t *)bytes)[i] != byte_at(seed, i)) return false;
    }
    return true;
}

bool untouched(const void *bytes, size_t size) {
    for (size_t i = 0; i < size; i++) {
        if (((const uint8_t *)bytes)[i] != GARBAGE) return false;
    }
    return true;
}

void *id(size_t number) {
    static struct fi_context contexts[4096];
    CHECK(number < COUNT(contexts));
    return &contexts[number];
}

static bool passes(void (*test)(void)) {
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        alarm(LIMIT_SECONDS);
        test();
        close_nodes();
        while (block_count > 0) free(blocks[--block_count]);
        exit(0);
    }
    int status;
    EXPECT(child, waitpid(child, &status, 0));
    if (WIFSIGNALED(status)) fprintf(stderr, "%s\n", strsignal(WTERMSIG(status)));
    return status == 0;
}

int main(int argc, char **argv) {
    size_t passed = 0, failed = 0;
    CHECK(getenv("FI_PROVIDER"));
    for (size_t i = 0; i < test_count; i++) {
        if (argc < 2 || strstr(tests[i].name, argv[1])) {
            double start = now();
            bool good = passes(tests[i].run);
            fprintf(stderr, "%s %s (%.1f s)\n", good ? "ok" : "FAILED", tests[i].name,
                    now() - start);
            *(good ? &passed : &failed) += 1;
        }
    }
    fprintf(stderr, "%zu passed and %zu failed, with libfabric %u.%u\n", passed, failed,
            FI_MAJOR(fi_version()), FI_MINOR(fi_version()));
    return passed == 0 || failed > 0;
}
