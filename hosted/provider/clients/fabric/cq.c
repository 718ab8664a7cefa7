// fi_cq(3): formats, waiting, and which operations complete when.
#include "support.h"

#include <pthread.h>

TEST(cq_entries_have_the_size_of_their_format) {
    size_t sizes[] = {[FI_CQ_FORMAT_CONTEXT] = sizeof(struct fi_cq_entry),
                      [FI_CQ_FORMAT_MSG] = sizeof(struct fi_cq_msg_entry),
                      [FI_CQ_FORMAT_DATA] = sizeof(struct fi_cq_data_entry),
                      [FI_CQ_FORMAT_TAGGED] = sizeof(struct fi_cq_tagged_entry)};
    for (int format = FI_CQ_FORMAT_CONTEXT; format <= FI_CQ_FORMAT_TAGGED; format++) {
        node *a = OPEN(), *b = OPEN(.format = format, .raw = true);
        introduce(a, b);
        size_t size = sizes[format];
        uint8_t *entries = allocate(4 * size), *in = allocate(15);
        for (int i = 0; i < 3; i++) {
            POST(fi_trecv(b->ep, in + 5 * i, 5, NULL, ANY, 0, ~0ull, id(i)));
            POST(fi_tinjectdata(a->ep, "hello", 5, 20 + i, PEER, 10 + i));
        }
        progress_for(0.03);
        for (ssize_t taken = 0, count; taken < 3; taken += count) {
            UNTIL((count = fi_cq_read(b->cq, entries + taken * size, 2)) != -FI_EAGAIN);
            CHECK(count == 1 || count == 2);
        }
        CHECK(untouched(entries + 3 * size, size));
        for (size_t i = 0; i < 3; i++) {
            struct fi_cq_tagged_entry entry = {0};
            memcpy(&entry, entries + i * size, size);
            CHECK(entry.op_context == id(i));
            if (format >= FI_CQ_FORMAT_MSG) CHECK(entry.len == 5 && entry.flags & FI_RECV);
            if (format >= FI_CQ_FORMAT_DATA) EXPECT(20 + i, entry.data);
            if (format >= FI_CQ_FORMAT_TAGGED) EXPECT(10 + i, entry.tag);
        }
        EXPECT(-FI_EAGAIN, fi_cq_read(b->cq, entries, 1));
    }
}

TEST(cq_error_stays_until_it_is_read) {
    node *a = OPEN(.raw = true);
    struct fi_cq_tagged_entry entry;
    // Later versions have a longer entry, but nothing may be written past this one.
    struct fi_cq_err_entry *error = (void *)allocate(sizeof *error + 16);
    uint8_t *detail = allocate(64);
    *error = (struct fi_cq_err_entry){.err_data = detail, .err_data_size = 32};
    EXPECT(-FI_EAGAIN, fi_cq_readerr(a->cq, &(struct fi_cq_err_entry){0}, 0));
    POST(fi_recv(a->ep, NULL, 0, NULL, ANY, id(1)));
    OK(fi_cancel(&a->ep->fid, id(1)));
    UNTIL(fi_cq_read(a->cq, &entry, 1) == -FI_EAVAIL);
    EXPECT(-FI_EAVAIL, fi_cq_read(a->cq, &entry, 1));
    EXPECT(1, fi_cq_readerr(a->cq, error, 0));
    CHECK(error->op_context == id(1) && error->err == FI_ECANCELED && untouched(error + 1, 16));
    CHECK(error->err_data_size <= 32 && untouched(detail + 32, 32));
    EXPECT(-FI_EAGAIN, fi_cq_read(a->cq, &entry, 1));

    char *buffer = (char *)allocate(64);
    const char *text = fi_cq_strerror(a->cq, error->prov_errno, error->err_data, buffer, 4);
    CHECK(text && *text && untouched(buffer + 4, 60));
    text = fi_cq_strerror(a->cq, error->prov_errno, error->err_data, NULL, 0);
    CHECK(text && *text);
}

TEST(cq_for_each_direction_gets_only_its_own) {
    node *a = OPEN(), *b = OPEN(.disabled = true), *lender = OPEN(.domain_of = b);
    // The endpoint is made again, with its receives on the queue of another endpoint.
    OK(fi_close(&b->ep->fid));
    OK(fi_endpoint(b->domain, b->info, &b->ep, NULL));
    OK(fi_ep_bind(b->ep, &b->av->fid, 0));
    OK(fi_ep_bind(b->ep, &b->cq->fid, FI_TRANSMIT));
    OK(fi_ep_bind(b->ep, &lender->cq->fid, FI_RECV));
    enable(b);
    introduce(a, b);
    exchange(b, PEER, a, LONG);
    POST(fi_recv(b->ep, allocate(1), 1, NULL, ANY, id(1)));
    POST(fi_inject(a->ep, "x", 1, PEER));
    EXPECT(1, DONE(lender, id(1)).entry.len);
    exchange(a, insert(a, lender), lender, SHORT);
    CHECK(quiet(b));
    OK(fi_close(&b->ep->fid));
    b->ep = NULL;
}

static void *send_later(void *sender) {
    usleep(50000);
    POST(fi_tsend(((node *)sender)->ep, "x", 1, NULL, PEER, 1, id(2)));
    DONE(sender, id(2));
    return NULL;
}

static void *signal_later(void *cq) {
    usleep(50000);
    OK(fi_cq_signal(cq));
    return NULL;
}

static void wait_on_a_queue(enum fi_wait_obj wait) {
    PAIR(a, b, .wait = wait);
    exchange(a, PEER, b, SHORT);
    b->idle = true;
    struct fi_cq_tagged_entry entry;
    fi_addr_t source;
    pthread_t thread;
    double start = now();
    EXPECT(-FI_EAGAIN, fi_cq_sread(b->cq, &entry, 1, NULL, 0));
    EXPECT(-FI_EAGAIN, fi_cq_sread(b->cq, &entry, 1, NULL, 50));
    CHECK(now() - start > 0.04);

    POST(fi_trecv(b->ep, allocate(1), 1, NULL, ANY, 1, 0, id(1)));
    OK(pthread_create(&thread, NULL, send_later, a));
    EXPECT(1, fi_cq_sreadfrom(b->cq, &entry, 1, &source, NULL, WAIT_SECONDS * 1000));
    CHECK(entry.op_context == id(1) && source == PEER);
    OK(pthread_join(thread, NULL));

    OK(pthread_create(&thread, NULL, signal_later, b->cq));
    ssize_t status = fi_cq_sread(b->cq, &entry, 1, NULL, WAIT_SECONDS * 1000);
    OK(pthread_join(thread, NULL));
    CHECK(now() - start < WAIT_SECONDS);
    EXPECT(-FI_EAGAIN, status);
}

TEST(cq_wait_ends_on_a_timeout_a_completion_or_a_signal) { wait_on_a_queue(FI_WAIT_UNSPEC); }

TEST(cq_wait_can_yield) { wait_on_a_queue(FI_WAIT_YIELD); }

TEST(selective_completion_reports_what_is_asked_for_and_errors) {
    PAIR(a, b, .bind_flags = FI_SELECTIVE_COMPLETION);
    uint8_t *in = allocate(3), *out = pattern(1, 2);
    POST(fi_trecv(b->ep, in, 1, NULL, ANY, 1, 0, id(1)));
    POST(receive_with(b, in + 1, 1, 1, id(2), FI_COMPLETION));
    POST(receive_with(b, in + 2, 1, 1, id(3), 0));
    POST(fi_tsend(a->ep, out, 1, NULL, PEER, 1, id(1)));
    POST(send_with(a, out + 1, 1, 1, id(2), FI_COMPLETION));
    DONE(a, id(2));
    DONE(b, id(2));
    CHECK(quiet(a) && quiet(b) && is_pattern(in, 1, 2));
    POST(send_with(a, out, 2, 1, id(3), 0));
    FAILED(b, id(3), FI_ETRUNC);
}

TEST(default_flags_apply_to_calls_that_take_none) {
    PAIR(a, b, .bind_flags = FI_SELECTIVE_COMPLETION, .send_flags = FI_COMPLETION,
         .receive_flags = FI_COMPLETION);
    BOTH_SIZES(size) exchange(a, PEER, b, size);
    POST(fi_tinject(a->ep, "x", 1, PEER, 1));
    POST(send_with(a, "y", 1, 2, id(1), 0));
    await_arrival(b, 2);
    CHECK(quiet(a));
}

TEST(default_flags_can_be_read_and_changed) {
    node *a = OPEN(.bind_flags = FI_SELECTIVE_COMPLETION), *b = OPEN();
    introduce(a, b);
    uint64_t flags = FI_TRANSMIT | FI_COMPLETION;
    OK(fi_control(&a->ep->fid, FI_SETOPSFLAG, &flags));
    flags = FI_TRANSMIT;
    OK(fi_control(&a->ep->fid, FI_GETOPSFLAG, &flags));
    CHECK(flags & FI_COMPLETION);
    flags = FI_RECV;
    OK(fi_control(&a->ep->fid, FI_GETOPSFLAG, &flags));
    CHECK(!(flags & FI_COMPLETION));
    flags = FI_TRANSMIT | FI_RECV;
    CHECK(fi_control(&a->ep->fid, FI_GETOPSFLAG, &flags) < 0);
    exchange(a, PEER, b, SHORT);
}

TEST(inject_complete_frees_the_buffer) {
    PAIR(a, b);
    uint8_t *in = allocate(EAGER), *out = pattern(1, EAGER);
    POST(send_with(a, out, EAGER, 1, id(1), FI_INJECT_COMPLETE));
    DONE(a, id(1));
    memset(out, 0, EAGER);
    POST(receive_with(b, in, EAGER, 1, id(2), 0));
    DONE(b, id(2));
    CHECK(is_pattern(in, 1, EAGER));
}

TEST(transmit_complete_outlives_the_sender) {
    PAIR(a, b);
    uint8_t *in = allocate(EAGER), *out = pattern(1, EAGER);
    POST(send_with(a, out, EAGER, 1, id(1), FI_TRANSMIT_COMPLETE));
    DONE(a, id(1));
    close_node(a);
    POST(receive_with(b, in, EAGER, 1, id(2), 0));
    DONE(b, id(2));
    CHECK(is_pattern(in, 1, EAGER));
}

TEST(delivery_complete_means_that_the_bytes_are_there) {
    PAIR(a, b, .progress = FI_PROGRESS_AUTO);
    exchange(a, PEER, b, SHORT);
    BOTH_SIZES(size) {
        uint8_t *in = allocate(size), *out = pattern(1, size);
        POST(receive_with(b, in, size, 1, id(2), 0));
        b->idle = true;
        POST(send_with(a, out, size, 1, id(1), FI_DELIVERY_COMPLETE));
        DONE(a, id(1));
        CHECK(is_pattern(in, 1, size));
        b->idle = false;
        DONE(b, id(2));
    }
}

TEST(match_complete_waits_for_a_receive_or_a_discard) {
    PAIR(a, b);
    BOTH_SIZES(size) {
        for (int discard = 0; discard < 2; discard++) {
            uint8_t *in = allocate(size), *out = pattern(1, size);
            POST(send_with(a, out, size, 1, id(1), FI_MATCH_COMPLETE));
            await_arrival(b, 1);
            CHECK(quiet(a));
            POST(receive_with(b, in, size, 1, id(2), discard ? FI_PEEK | FI_DISCARD : 0));
            DONE(b, id(2));
            DONE(a, id(1));
            CHECK(discard || is_pattern(in, 1, size));
        }
    }
}
