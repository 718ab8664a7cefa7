// What a send has accepted arrives, or an error says that it did not.
#include "process.h"

static int close_endpoint(node *self) {
    int status = fi_close(&self->ep->fid);
    self->ep = NULL;
    return status;
}

// Injects messages whose data counts up, until the receiver's bound is reached.
static uint64_t inject_until_refused(node *self, size_t size) {
    uint8_t *out = pattern(1, size);
    uint64_t sent = 0;
    for (double last = now(); now() - last < 0.2; progress()) {
        if (fi_tinjectdata(self->ep, out, size, sent, PEER, 1) != 0) continue;
        last = now();
        sent++;
    }
    return sent;
}

TEST(injects_arrive_when_the_endpoint_closes_before_it_has_connected) {
    PAIR(a, b);
    for (uint64_t i = 0; i < 100; i++) POST(fi_tinject(a->ep, &i, sizeof i, PEER, 1));
    OK(close_endpoint(a));
    for (uint64_t i = 0, in; i < 100; i++) {
        POST(fi_trecv(b->ep, &in, sizeof in, NULL, PEER, 1, 0, id(1)));
        DONE(b, id(1));
        EXPECT(i, in);
    }
}

TEST(closing_waits_for_a_peer_that_is_stopped_for_seconds) {
    process child = spawn(NULL);
    node *a = connect_to(child);
    strike(child, SIGSTOP);
    POST(fi_inject(a->ep, "x", 1, PEER));
    if (fork() == 0) {
        sleep(5);
        _exit(kill(child.pid, SIGCONT));
    }
    double start = now();
    OK(close_endpoint(a));
    CHECK(now() - start > 4.5);
    strike(child, SIGKILL);
}

TEST(closing_fails_if_an_inject_never_gets_its_receive) {
    setenv("FI_LAPWING_UNEXPECTED", "65536", 1);
    PAIR(a, b);
    exchange(a, PEER, b, SHORT);
    CHECK(inject_until_refused(a, 1000) > 65);
    double start = now();
    EXPECT(-FI_ETIMEDOUT, close_endpoint(a));
    CHECK(now() - start < 20);
}

TEST(closing_fails_if_the_peer_of_an_inject_is_absent) {
    shorten_the_timeout();
    PAIR(a, b);
    close_node(b);
    POST(fi_inject(a->ep, "x", 1, PEER));
    EXPECT(-FI_EHOSTUNREACH, close_endpoint(a));
}

// Returns a node whose send has completed, and whose peer has died without taking that.
static node *lose_a_send(bool is_injected) {
    shorten_the_timeout();
    process child = spawn(NULL);
    node *a = connect_to(child);
    strike(child, SIGSTOP);
    POST(is_injected ? fi_inject(a->ep, "x", 1, PEER) : fi_send(a->ep, "x", 1, NULL, PEER, id(1)));
    if (!is_injected) DONE(a, id(1));
    strike(child, SIGKILL);
    return a;
}

TEST(an_entry_with_no_context_reports_a_completed_send_that_was_lost) {
    for (int is_injected = 0; is_injected < 2; is_injected++) {
        node *a = lose_a_send(is_injected);
        CHECK(FAILED(a, NULL, FI_EHOSTUNREACH).entry.flags & FI_SEND);
        close_node(a);
    }
}

TEST(closing_reports_a_lost_send_whose_entry_was_not_read) {
    for (int seconds = 0; seconds <= 2; seconds += 2) {
        node *a = lose_a_send(true);
        sleep(seconds);
        EXPECT(-FI_EHOSTUNREACH, close_endpoint(a));
        a->idle = true;
    }
}

TEST(a_peer_that_takes_everything_and_closes_causes_no_error) {
    PAIR(a, b);
    uint8_t *target = allocate(LONG);
    struct fid_mr *mr = region(b, target, LONG, FI_REMOTE_WRITE);
    // Only messages count towards what the peer has confirmed.
    POST(fi_write(a->ep, pattern(1, LONG), LONG, NULL, PEER, 0, fi_mr_key(mr), id(1)));
    DONE(a, id(1));
    BOTH_SIZES(size) exchange(a, PEER, b, size);
    POST(fi_tinject(a->ep, "x", 1, PEER, 1));
    await_arrival(b, 1);
    OK(fi_close(&mr->fid));
    close_node(b);
    progress_for(0.3);
    CHECK(quiet(a));
}

TEST(a_wait_behind_a_full_completion_queue_fails_and_loses_nothing) {
    enum { WRITES = 4097 };
    PAIR(a, b);
    struct fid_cntr *counter;
    OK(fi_cntr_open(b->domain, &(struct fi_cntr_attr){.wait_obj = FI_WAIT_UNSPEC}, &counter, NULL));
    struct fid_mr *mr = region(b, allocate(8), 8, FI_REMOTE_WRITE);
    b->raw = true;
    for (uint64_t i = 0; i < WRITES; i++) {
        POST(fi_inject_writedata(a->ep, &i, 8, i, PEER, 0, fi_mr_key(mr)));
    }
    EXPECT(-FI_EOVERRUN, fi_cntr_wait(counter, 1, -1));
    b->raw = false;
    for (uint64_t i = 0; i < WRITES; i++) EXPECT(i, DONE(b, NULL).entry.data);
    OK(fi_close(&counter->fid));
    OK(fi_close(&mr->fid));
}
