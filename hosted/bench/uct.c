// UCX's lowest layer (UCT, over POSIX shared memory) doing the work of `lapwing perf`.
//
//   uct latency|stream SIZE COUNT      prints nanoseconds for each message; one way for latency
//
// `ucx_perftest` is no stand-in, as its UCT tests never read the payload.
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <ucs/async/async_fwd.h>
#include <uct/api/uct.h>
#include <unistd.h>

#define MUST(call) must((call) == UCS_OK, #call)

enum {
    PATTERNS = 251,     // as in `lapwing perf`
    SHORT_LIMIT = 96,   // a short message travels inside UCT's queue element
    SEGMENT = 8192,     // and a longer one in buffers of this size
    AM_ID = 1,
};

// Where the two processes meet.
struct meeting {
    pthread_barrier_t barrier;
    struct { char device[256], interface[256]; } address[2];
};

struct side {
    uct_worker_h worker;
    uct_iface_h interface;
    uct_ep_h endpoint;
    char *sink;
    size_t filled;
};

struct piece { const char *bytes; size_t length; };

static void must(bool ok, const char *what) {
    if (!ok) {
        fprintf(stderr, "uct: failed: %s\n", what);
        exit(1);
    }
}

// UCT hands over every message that has come, so each is copied out and checked here.
static struct { size_t size; uint64_t count; unsigned pattern; } inbox;

static ucs_status_t deliver(void *argument, void *data, size_t length, unsigned flags) {
    (void)flags;
    struct side *side = argument;
    char *to = side->sink + side->filled;
    // The sizes that Lapwing copies inline get the same favour here.
    if (length == 8) memcpy(to, data, 8);
    else if (length == 64) memcpy(to, data, 64);
    else memcpy(to, data, length);

    side->filled += length;
    if (side->filled == inbox.size) {
        const uint64_t *words = (const uint64_t *)side->sink;
        uint64_t first = 8 * inbox.pattern, last = inbox.size / 8 - 1;
        must(words[0] == first && words[last] == first + last, "the check of a message");
        side->filled = 0;
        inbox.pattern = inbox.pattern + 1 == PATTERNS ? 0 : inbox.pattern + 1;
        inbox.count++;
    }
    return UCS_OK;
}

static size_t fill_segment(void *segment, void *argument) {
    const struct piece *piece = argument;
    memcpy(segment, piece->bytes, piece->length);
    return piece->length;
}

static inline void transmit(struct side *side, const uint64_t *message, size_t size) {
    if (size <= SHORT_LIMIT) {
        while (uct_ep_am_short(side->endpoint, AM_ID, *message, message + 1, size - 8) != UCS_OK)
            uct_worker_progress(side->worker);
        return;
    }
    for (struct piece piece = {(const char *)message, 0}; size > 0; size -= piece.length) {
        piece.bytes += piece.length;
        piece.length = size < SEGMENT ? size : SEGMENT;
        while (uct_ep_am_bcopy(side->endpoint, AM_ID, fill_segment, &piece, 0) < 0)
            uct_worker_progress(side->worker);
    }
}

static inline void await(struct side *side, uint64_t count) {
    while (inbox.count < count) uct_worker_progress(side->worker);
}

static uct_component_h posix_component(void) {
    uct_component_h *all;
    unsigned count;
    MUST(uct_query_components(&all, &count));
    while (count-- > 0) {
        uct_component_attr_t attributes = {.field_mask = UCT_COMPONENT_ATTR_FIELD_NAME};
        MUST(uct_component_query(all[count], &attributes));
        if (strcmp(attributes.name, "posix") == 0) return all[count];
    }
    must(false, "finding the posix component");
    return NULL;
}

static void join(struct side *side, struct meeting *meeting, int rank) {
    uct_component_h component = posix_component();
    ucs_async_context_t *async;
    uct_md_config_t *domain_config;
    uct_iface_config_t *interface_config;
    uct_md_h domain;
    uct_iface_params_t open = {
        .field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE | UCT_IFACE_PARAM_FIELD_DEVICE,
        .open_mode = UCT_IFACE_OPEN_MODE_DEVICE,
        .mode.device = {.tl_name = "posix", .dev_name = "memory"},
    };
    uct_ep_params_t connect = {
        .field_mask = UCT_EP_PARAM_FIELD_IFACE | UCT_EP_PARAM_FIELD_DEV_ADDR | UCT_EP_PARAM_FIELD_IFACE_ADDR,
        .dev_addr = (void *)meeting->address[!rank].device,
        .iface_addr = (void *)meeting->address[!rank].interface,
    };
    MUST(uct_md_config_read(component, NULL, NULL, &domain_config));
    MUST(uct_md_open(component, "posix", domain_config, &domain));
    MUST(uct_md_iface_config_read(domain, "posix", NULL, NULL, &interface_config));
    MUST(ucs_async_context_create(UCS_ASYNC_MODE_THREAD_SPINLOCK, &async));
    MUST(uct_worker_create(async, UCS_THREAD_MODE_SINGLE, &side->worker));
    MUST(uct_iface_open(domain, side->worker, &open, interface_config, &side->interface));
    MUST(uct_iface_set_am_handler(side->interface, AM_ID, deliver, side, 0));
    MUST(uct_iface_get_device_address(side->interface, (void *)meeting->address[rank].device));
    MUST(uct_iface_get_address(side->interface, (void *)meeting->address[rank].interface));
    uct_iface_progress_enable(side->interface, UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
    pthread_barrier_wait(&meeting->barrier);
    connect.iface = side->interface;
    MUST(uct_ep_create(&connect, &side->endpoint));
}

// Moves to the allowed CPU with the number `rank`.
static void pin(int rank) {
    cpu_set_t allowed, one;
    must(sched_getaffinity(0, sizeof allowed, &allowed) == 0 && CPU_COUNT(&allowed) > 1, "finding two CPUs");
    int cpu = 0;
    while (!CPU_ISSET(cpu, &allowed) || rank-- > 0) cpu++;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    must(sched_setaffinity(0, sizeof one, &one) == 0, "pinning");
}

static void *map(size_t size, int sharing) {
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    must(memory != MAP_FAILED, "mmap");
    return memory;
}

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

int main(int argc, char **argv) {
    must(argc == 4, "usage: uct latency|stream SIZE COUNT");
    const bool latency = strcmp(argv[1], "latency") == 0;
    const size_t size = inbox.size = strtoul(argv[2], NULL, 10);
    const uint64_t count = strtoull(argv[3], NULL, 10), warm_up = count / 8 + 1;
    must(size > 0 && size % 8 == 0, "SIZE is a multiple of 8");

    struct meeting *meeting = map(sizeof *meeting, MAP_SHARED);
    pthread_barrierattr_t shared;
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&meeting->barrier, &shared, 2);
    const int rank = fork() == 0;
    alarm(60);
    pin(rank);

    const size_t words = size / 8 + 8 * PATTERNS;
    uint64_t *source = map(8 * words, MAP_PRIVATE);
    for (size_t word = 0; word < words; word++) source[word] = word;
    struct side side = {.sink = map(size, MAP_PRIVATE)};
    join(&side, meeting, rank);

    // The second process keeps the time. In a stream it is the one that sees the end.
    double start = 0;
    unsigned pattern = 0;
    for (uint64_t n = 1; n <= warm_up + count; n++) {
        if (rank == 1) await(&side, n);
        if (rank == 0 || latency) transmit(&side, source + 8 * pattern, size);
        if (rank == 0 && latency) await(&side, n);
        if (n == warm_up) start = seconds();
        pattern = pattern + 1 == PATTERNS ? 0 : pattern + 1;
    }
    if (rank == 1) printf("%.3f\n", (seconds() - start) * 1e9 / count / (latency ? 2 : 1));

    pthread_barrier_wait(&meeting->barrier);
    uct_ep_destroy(side.endpoint);
    uct_iface_close(side.interface);
    int status = 0;
    if (rank == 0) wait(&status);
    return status != 0;
}
