// fi_msg(3): untagged messages, and buffers that take many.
#include "support.h"

TEST(messages_of_every_size_arrive_whole) {
    PAIR(a, b);
    size_t sizes[] = {0, 1, 8, 63, 1500, 4096, 4097, EAGER - 1, EAGER, EAGER + 1, 65536, 3 << 20};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        size_t size = sizes[i];
        uint8_t *in = allocate(size + 8), *out = pattern(i, size);
        POST(fi_recv(b->ep, in, size + 8, NULL, ANY, id(1)));
        POST(fi_send(a->ep, out, size, NULL, PEER, id(2)));
        event got = DONE(b, id(1));
        EXPECT(FI_MSG | FI_RECV, got.entry.flags);
        EXPECT(size, got.entry.len);
        EXPECT(PEER, got.source);
        EXPECT(FI_MSG | FI_SEND, DONE(a, id(2)).entry.flags);
        CHECK(is_pattern(in, i, size) && untouched(in + size, 8));
    }
}

TEST(messages_match_in_order_whatever_their_size) {
    PAIR(a, b);
    enum { MANY = 30 };
    size_t sizes[] = {LONG, 1, EAGER};
    for (int early = 0; early < 2; early++) {
        uint8_t *in[MANY];
        for (int i = 0; i < MANY; i++) in[i] = allocate(LONG);
        for (int i = 0; early && i < MANY; i++) POST(fi_recv(b->ep, in[i], LONG, NULL, ANY, id(i)));
        for (int i = 0; i < MANY; i++) {
            uint8_t *out = pattern(i, sizes[i % 3]);
            POST(fi_send(a->ep, out, sizes[i % 3], NULL, PEER, id(i)));
        }
        if (!early) CHECK(quiet(b));
        for (int i = 0; i < MANY; i++) {
            if (!early) POST(fi_recv(b->ep, in[i], LONG, NULL, ANY, id(i)));
            EXPECT(sizes[i % 3], DONE(b, id(i)).entry.len);
            DONE(a, id(i));
            CHECK(is_pattern(in[i], i, sizes[i % 3]));
        }
    }
}

TEST(messages_gather_and_scatter) {
    PAIR(a, b);
    BOTH_SIZES(size) {
        for (int tagged = 0; tagged < 2; tagged++) {
            uint8_t *out = pattern(1, size), *in = allocate(size + 2);
            struct iovec from[] = {{out, 7}, {out + 7, 0}, {out + 7, 50}, {out + 57, size - 57}};
            // A byte is left out between the pieces.
            struct iovec to[] = {{in, 1}, {in + 2, 0}, {in + 2, size - 21}, {in + size - 18, 20}};
            POST(tagged ? fi_trecvv(b->ep, to, NULL, 4, ANY, 1, 0, id(1))
                        : fi_recvv(b->ep, to, NULL, 4, ANY, id(1)));
            POST(tagged ? fi_tsendv(a->ep, from, NULL, 4, PEER, 1, id(2))
                        : fi_sendv(a->ep, from, NULL, 4, PEER, id(2)));
            // The vectors belong to the caller again.
            memset(from, 0, sizeof from);
            memset(to, 0, sizeof to);
            EXPECT(size, DONE(b, id(1)).entry.len);
            DONE(a, id(2));
            CHECK(in[0] == out[0] && memcmp(in + 2, out + 1, size - 21) == 0);
            OK(memcmp(in + size - 18, out + size - 20, 20));
            CHECK(untouched(in + 1, 1) && untouched(in + size - 19, 1));
        }
    }
}

TEST(messages_beyond_a_limit_are_refused) {
    PAIR(a, b);
    exchange(a, PEER, b, SHORT);
    size_t size = a->info->tx_attr->inject_size + 1;
    uint8_t *bytes = allocate(size);
    struct iovec pieces[5];
    for (int i = 0; i < 5; i++) pieces[i] = (struct iovec){bytes + i, 1};
    REFUSED(fi_inject(a->ep, bytes, size, PEER));
    REFUSED(send_with(a, bytes, size, 1, id(1), FI_INJECT));
    REFUSED(fi_sendv(a->ep, pieces, NULL, 5, PEER, id(2)));
    REFUSED(fi_recvv(a->ep, pieces, NULL, 5, ANY, id(3)));
    REFUSED(fi_send(a->ep, bytes, a->info->ep_attr->max_msg_size + 1, NULL, PEER, id(4)));
    CHECK(quiet(a));
}

TEST(messages_carry_data_and_can_be_injected) {
    PAIR(a, b);
    const uint64_t data = 0xFEDCBA9876543210;
    size_t size = a->info->tx_attr->inject_size;
    for (int call = 0; call < 4; call++) {
        uint8_t *in = allocate(size), *out = pattern(call, size);
        struct iovec from = {out, size}, to = {in, size};
        struct fi_msg message = {&from, NULL, 1, PEER, id(2), data};
        if (call == 0) POST(fi_inject(a->ep, out, size, PEER));
        if (call == 1) POST(fi_injectdata(a->ep, out, size, data, PEER));
        if (call == 2) POST(fi_sendmsg(a->ep, &message, FI_INJECT | FI_REMOTE_CQ_DATA));
        if (call == 3) POST(fi_senddata(a->ep, out, size, NULL, data, PEER, id(2)));
        if (call < 3) memset(out, 0, size);
        POST(fi_recvmsg(b->ep, &(struct fi_msg){&to, NULL, 1, ANY, id(1), 0}, 0));
        event got = DONE(b, id(1));
        EXPECT(call > 0, HAS(got.entry.flags, FI_REMOTE_CQ_DATA));
        if (call > 0) EXPECT(data, got.entry.data);
        if (call > 1) DONE(a, id(2));
        CHECK(got.entry.len == size && is_pattern(in, call, size) && quiet(a));
    }
}

TEST(messages_with_and_without_tags_do_not_mix) {
    PAIR(a, b);
    char plain = 0, tagged = 0;
    POST(fi_trecv(b->ep, &tagged, 1, NULL, ANY, 0, ~0ull, id(1)));
    POST(fi_inject(a->ep, "p", 1, PEER));
    CHECK(quiet(b));
    POST(fi_recv(b->ep, &plain, 1, NULL, ANY, id(2)));
    POST(fi_tinject(a->ep, "t", 1, PEER, 0));
    DONE(b, id(1));
    DONE(b, id(2));
    CHECK(plain == 'p' && tagged == 't');
}

static node *with_minimum(size_t minimum, uint64_t bind_flags) {
    node *self = OPEN(.disabled = true, .bind_flags = bind_flags);
    size_t found = 0, size = sizeof found;
    OK(fi_setopt(&self->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &minimum, size));
    OK(fi_getopt(&self->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &found, &size));
    CHECK(found == minimum && size == sizeof found);
    enable(self);
    return self;
}

static void post_multiple(node *self, void *bytes, size_t size, void *context) {
    struct iovec piece = {bytes, size};
    POST(fi_recvmsg(self->ep, &(struct fi_msg){&piece, NULL, 1, ANY, context, 0}, FI_MULTI_RECV));
}

// Six messages fill two buffers, each of which has room for three and a half.
static void fill_buffers(size_t size, bool unexpected) {
    node *a = OPEN(), *b = with_minimum(size, 0);
    introduce(a, b);
    size_t room = 3 * size + size / 2;
    uint8_t *in[] = {allocate(room), allocate(room)};
    for (int i = 0; !unexpected && i < 2; i++) post_multiple(b, in[i], room, id(i));
    for (int i = 0; i < 6; i++) {
        uint8_t *out = pattern(i, size);
        POST(fi_senddata(a->ep, out, size, NULL, i, PEER, id(i)));
    }
    if (unexpected) CHECK(quiet(b));
    for (int i = 0; unexpected && i < 2; i++) post_multiple(b, in[i], room, id(i));
    for (int i = 0; i < 2; i++) {
        struct fi_cq_err_entry got;
        unsigned seen = 0;
        for (int taken = 0; taken < 3; taken++) {
            got = DONE(b, id(i)).entry;
            uint8_t *start = got.buf;
            CHECK(HAS(got.flags, FI_MSG | FI_RECV) && got.len == size && got.data < 6);
            CHECK(start >= in[i] && start + size <= in[i] + room);
            CHECK(is_pattern(start, got.data, size));
            CHECK(taken == 2 || !(got.flags & FI_MULTI_RECV));
            seen |= 1u << got.data;
        }
        EXPECT(7 << 3 * i, seen);
        // The release comes with the last message, or alone after it.
        if (!(got.flags & FI_MULTI_RECV)) EXPECT(FI_MULTI_RECV, DONE(b, id(i)).entry.flags);
    }
    for (int i = 0; i < 6; i++) DONE(a, id(i));
}

TEST(multi_receive_packs_expected_messages) { BOTH_SIZES(size) fill_buffers(size, false); }

TEST(multi_receive_packs_unexpected_messages) { BOTH_SIZES(size) fill_buffers(size, true); }

TEST(multi_receive_reports_its_release_even_if_completions_are_selective) {
    node *a = OPEN(), *b = with_minimum(64, FI_SELECTIVE_COMPLETION);
    introduce(a, b);
    uint8_t *in = allocate(160), *out = pattern(1, 64);
    post_multiple(b, in, 160, id(1));
    POST(fi_inject(a->ep, out, 64, PEER));
    CHECK(quiet(b));
    POST(fi_inject(a->ep, out, 64, PEER));
    CHECK(DONE(b, id(1)).entry.flags & FI_MULTI_RECV);
    CHECK(is_pattern(in, 1, 64));
}

TEST(multi_receive_can_be_cancelled) {
    node *a = OPEN(), *b = with_minimum(64, 0);
    introduce(a, b);
    post_multiple(b, allocate(1024), 1024, id(1));
    POST(fi_inject(a->ep, "x", 1, PEER));
    EXPECT(1, DONE(b, id(1)).entry.len);
    OK(fi_cancel(&b->ep->fid, id(1)));
    FAILED(b, id(1), FI_ECANCELED);
    POST(fi_inject(a->ep, "x", 1, PEER));
    CHECK(quiet(b));
}
