// Peers that die, stop, close, were never there, or come back.
#include "support.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define TIMEOUT 0.7

static void shorten_the_timeout(void) { setenv("FI_LAPWING_TIMEOUT", "0.7", 1); }

// A process with one endpoint and a region, which makes progress and receives nothing.
typedef struct {
    pid_t pid;
    struct sockaddr_in name;
    uint64_t key;
} process;

// Call it before any other use of libfabric, whose threads a child would not have.
static process spawn(void) {
    int ends[2];
    process child;
    OK(pipe(ends));
    pid_t pid = fork();
    CHECK(pid >= 0);
    if (pid == 0) {
        OK(prctl(PR_SET_PDEATHSIG, SIGKILL));
        node *self = OPEN();
        struct fid_mr *mr = region(self, pattern(1, LONG), LONG, FI_REMOTE_READ | FI_REMOTE_WRITE);
        child = (process){getpid(), self->name.in, fi_mr_key(mr)};
        EXPECT(sizeof child, write(ends[1], &child, sizeof child));
        for (;; usleep(200)) progress();
    }
    close(ends[1]);
    EXPECT(sizeof child, read(ends[0], &child, sizeof child));
    close(ends[0]);
    return child;
}

static void strike(process child, int signal) {
    OK(kill(child.pid, signal));
    EXPECT(child.pid, waitpid(child.pid, NULL, WUNTRACED));
}

// A node that has read from the process.
static node *connect_to(process child) {
    node *self = OPEN();
    uint8_t *in = allocate(LONG);
    EXPECT(1, fi_av_insert(self->av, &child.name, 1, NULL, 0, NULL));
    POST(fi_read(self->ep, in, LONG, NULL, PEER, 0, child.key, id(1)));
    DONE(self, id(1));
    CHECK(is_pattern(in, 1, LONG));
    return self;
}

// Starts one of each operation that needs an answer from the peer.
static void start_operations(node *self, uint64_t key) {
    uint8_t *out = pattern(1, LONG), *in = allocate(LONG);
    POST(send_with(self, out, LONG, 1, id(1), 0));
    POST(send_with(self, out, SHORT, 1, id(2), FI_DELIVERY_COMPLETE));
    POST(fi_read(self->ep, in, LONG, NULL, PEER, 0, key, id(3)));
    POST(fi_write(self->ep, out, LONG, NULL, PEER, 0, key, id(4)));
}

static void expect_failures(node *self) {
    uint64_t flags[] = {FI_SEND, FI_SEND, FI_READ, FI_WRITE};
    for (int i = 0; i < 4; i++) CHECK(FAILED(self, id(1 + i), ANY_ERROR).entry.flags & flags[i]);
}

static node *open_at(struct sockaddr_in name) {
    node *self = OPEN(.disabled = true);
    OK(fi_setname(&self->ep->fid, &name, sizeof name));
    enable(self);
    return self;
}

TEST(a_peer_that_dies_fails_its_operations_and_can_be_replaced) {
    shorten_the_timeout();
    process child = spawn();
    node *a = connect_to(child), *other = OPEN();
    uint8_t *in = allocate(1);
    POST(fi_recv(a->ep, in, 1, NULL, ANY, id(5)));
    strike(child, SIGSTOP);
    start_operations(a, child.key);
    strike(child, SIGKILL);
    expect_failures(a);

    exchange(a, insert(a, other), other, LONG);
    node *heir = open_at(child.name);
    exchange(a, PEER, heir, LONG);
    // The receive from any source has outlived the peer.
    fi_addr_t to_a = insert(heir, a);
    POST(fi_inject(heir->ep, "x", 1, to_a));
    EXPECT(PEER, DONE(a, id(5)).source);
    EXPECT('x', *in);
}

TEST(a_peer_that_stops_times_out) {
    shorten_the_timeout();
    process child = spawn();
    node *a = connect_to(child);
    strike(child, SIGSTOP);
    double start = now();
    start_operations(a, child.key);
    expect_failures(a);
    CHECK(now() - start > TIMEOUT / 2);
    strike(child, SIGKILL);
}

TEST(a_peer_that_is_absent_times_out) {
    shorten_the_timeout();
    PAIR(a, b);
    close_node(b);
    start_operations(a, 1);
    expect_failures(a);
}

TEST(a_peer_that_is_only_busy_does_not_time_out) {
    shorten_the_timeout();
    PAIR(a, b);
    uint8_t *in = allocate(LONG), *out = pattern(1, LONG);
    POST(send_with(a, out, LONG, 1, id(1), 0));
    await_arrival(b, 1);
    b->idle = true;
    for (double end = now() + 2 * TIMEOUT; now() < end; usleep(1000)) progress();
    b->idle = false;
    POST(receive_with(b, in, LONG, 1, id(2), 0));
    DONE(b, id(2));
    DONE(a, id(1));
    CHECK(is_pattern(in, 1, LONG));
}

TEST(a_peer_that_closes_fails_the_sends_that_it_did_not_take) {
    shorten_the_timeout();
    PAIR(a, b);
    uint8_t *out = pattern(1, LONG);
    POST(send_with(a, out, LONG, 1, id(1), 0));
    POST(send_with(a, out, SHORT, 2, id(2), FI_MATCH_COMPLETE));
    await_arrival(b, 2);
    close_node(b);
    FAILED(a, id(1), ANY_ERROR);
    FAILED(a, id(2), ANY_ERROR);
}

TEST(a_peer_that_closes_leaves_what_it_sent) {
    PAIR(a, b);
    exchange(a, PEER, b, SHORT);
    for (uint64_t i = 0; i < 100; i++) POST(fi_tinject(a->ep, &i, sizeof i, PEER, 1));
    close_node(a);
    CHECK(quiet(b));
    for (uint64_t i = 0, in; i < 100; i++) {
        POST(fi_trecv(b->ep, &in, sizeof in, NULL, PEER, 1, 0, id(1)));
        DONE(b, id(1));
        EXPECT(i, in);
    }
}

TEST(a_peer_that_closes_fails_the_receive_of_its_long_message) {
    shorten_the_timeout();
    PAIR(a, b);
    uint8_t *in = allocate(LONG), *out = pattern(1, LONG);
    POST(send_with(a, out, LONG, 1, id(1), 0));
    await_arrival(b, 1);
    POST(receive_with(b, NULL, 0, 1, id(2), FI_PEEK | FI_CLAIM));
    DONE(b, id(2));
    close_node(a);
    POST(receive_with(b, in, LONG, 1, id(2), FI_CLAIM));
    FAILED(b, id(2), ANY_ERROR);
}

TEST(a_peer_that_closes_can_be_replaced_again_and_again) {
    PAIR(a, b);
    struct sockaddr_in name = b->name.in;
    for (int life = 0; life < 4; life++) {
        // Each side is the first to speak in turn.
        if (life % 2) exchange(b, PEER, a, SHORT);
        exchange(a, PEER, b, LONG);
        close_node(b);
        CHECK(quiet(a));
        b = open_at(name);
        EXPECT(PEER, insert(b, a));
    }
}
