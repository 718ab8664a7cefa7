// fi_tagged(3): matching, peeking, claiming, cancelling and truncation.
#include "support.h"

TEST(tags_select_among_posted_receives) {
    PAIR(a, b);
    uint64_t tags[] = {0, 1, 1ull << 32, 1ull << 62}, in[4];
    for (int i = 0; i < 4; i++) POST(fi_trecv(b->ep, &in[i], 8, NULL, ANY, tags[i], 0, id(i)));
    for (int i = 4; i-- > 0;) {
        POST(fi_tsend(a->ep, &tags[i], 8, NULL, PEER, tags[i], id(i)));
        event got = DONE(b, id(i));
        EXPECT(FI_TAGGED | FI_RECV, got.entry.flags);
        CHECK(got.entry.tag == tags[i] && got.entry.len == 8 && in[i] == tags[i]);
        EXPECT(FI_TAGGED | FI_SEND, DONE(a, id(i)).entry.flags);
    }
}

TEST(tags_select_among_unexpected_messages) {
    PAIR(a, b);
    BOTH_SIZES(size) {
        for (int i = 0; i < 4; i++) {
            uint8_t *out = pattern(i, size);
            POST(fi_tsenddata(a->ep, out, size, NULL, ~(uint64_t)i, PEER, i, id(i)));
        }
        await_arrival(b, 3);
        for (int i = 4; i-- > 0;) {
            uint8_t *in = allocate(size);
            POST(fi_trecv(b->ep, in, size, NULL, ANY, i, 0, id(i)));
            event got = DONE(b, id(i));
            EXPECT(FI_TAGGED | FI_RECV | FI_REMOTE_CQ_DATA, got.entry.flags);
            EXPECT(~(uint64_t)i, got.entry.data);
            CHECK(got.entry.len == size && got.source == PEER && is_pattern(in, i, size));
            DONE(a, id(i));
        }
    }
}

TEST(tags_match_the_oldest_receive_under_its_mask) {
    PAIR(a, b);
    // The ignored bits of a receive's own tag do not count either.
    POST(fi_trecv(b->ep, NULL, 0, NULL, ANY, 0x2FF, 0xFF, id(0)));
    POST(fi_trecv(b->ep, NULL, 0, NULL, ANY, 0x10F, 0xFF, id(1)));
    POST(fi_trecv(b->ep, NULL, 0, NULL, ANY, 0x123, 0, id(2)));
    POST(fi_trecv(b->ep, NULL, 0, NULL, ANY, 0, ~0ull, id(3)));
    for (int i = 1; i <= 3; i++) {
        POST(fi_tinject(a->ep, NULL, 0, PEER, 0x123));
        EXPECT(0x123, DONE(b, id(i)).entry.tag);
    }
    POST(fi_tinjectdata(a->ep, NULL, 0, 9, PEER, 0x200));
    event got = DONE(b, id(0));
    CHECK(got.entry.tag == 0x200 && got.entry.data == 9);
}

TEST(tags_match_the_oldest_message_under_a_mask) {
    PAIR(a, b);
    uint64_t sent[] = {0x21, 0x13, 0x11, 0x12}, taken[] = {0x13, 0x11, 0x12};
    for (int i = 0; i < 4; i++) POST(fi_tinject(a->ep, NULL, 0, PEER, sent[i]));
    await_arrival(b, 0x12);
    for (int i = 0; i < 3; i++) {
        POST(fi_trecv(b->ep, NULL, 0, NULL, ANY, 0x10, 0xF, id(1)));
        EXPECT(taken[i], DONE(b, id(1)).entry.tag);
    }
    EXPECT(0x21, await_arrival(b, 0x21).entry.tag);
}

TEST(a_directed_receive_waits_for_its_source) {
    PAIR(a, b);
    node *c = OPEN();
    fi_addr_t from_c = insert(b, c);
    EXPECT(PEER, insert(c, b));
    for (int tagged = 0; tagged < 2; tagged++) {
        char first = 0, second = 0;
        POST(tagged ? fi_trecv(b->ep, &first, 1, NULL, from_c, 1, 0, id(1))
                    : fi_recv(b->ep, &first, 1, NULL, from_c, id(1)));
        POST(tagged ? fi_tinject(a->ep, "a", 1, PEER, 1) : fi_inject(a->ep, "a", 1, PEER));
        CHECK(quiet(b));
        POST(tagged ? fi_tinject(c->ep, "c", 1, PEER, 1) : fi_inject(c->ep, "c", 1, PEER));
        EXPECT(from_c, DONE(b, id(1)).source);
        POST(tagged ? fi_trecv(b->ep, &second, 1, NULL, PEER, 1, 0, id(2))
                    : fi_recv(b->ep, &second, 1, NULL, PEER, id(2)));
        EXPECT(PEER, DONE(b, id(2)).source);
        CHECK(first == 'c' && second == 'a');
    }
}

TEST(the_source_is_ignored_without_directed_receives) {
    PAIR(a, b, .caps = FI_TAGGED);
    fi_addr_t other = insert(b, OPEN());
    POST(fi_trecv(b->ep, allocate(1), 1, NULL, other, 1, 0, id(1)));
    POST(fi_tinject(a->ep, "a", 1, PEER, 1));
    EXPECT(1, DONE(b, id(1)).entry.len);
}

TEST(a_peek_describes_a_message_and_leaves_it) {
    PAIR(a, b);
    BOTH_SIZES(size) {
        uint8_t *in = allocate(size), *out = pattern(1, size);
        POST(receive_with(b, NULL, 0, 7, id(1), FI_PEEK));
        FAILED(b, id(1), FI_ENOMSG);
        POST(fi_tsenddata(a->ep, out, size, NULL, 42, PEER, 7, id(2)));
        for (int again = 0; again < 2; again++) {
            event got = await_arrival(b, 7);
            CHECK(HAS(got.entry.flags, FI_TAGGED | FI_RECV | FI_REMOTE_CQ_DATA));
            CHECK(got.entry.len == size && got.entry.tag == 7 && got.entry.data == 42);
            EXPECT(PEER, got.source);
        }
        POST(fi_trecv(b->ep, in, size, NULL, ANY, 7, 0, id(3)));
        DONE(b, id(3));
        DONE(a, id(2));
        CHECK(is_pattern(in, 1, size));
    }
}

// Sends two messages with the tag 7, and waits for both.
static void send_two(node *a, node *b, size_t size) {
    uint8_t *out[] = {pattern(0, size), pattern(1, size)};
    for (int i = 0; i < 2; i++) POST(fi_tsend(a->ep, out[i], size, NULL, PEER, 7, id(10 + i)));
    POST(fi_tinject(a->ep, NULL, 0, PEER, 8));
    POST(fi_trecv(b->ep, NULL, 0, NULL, ANY, 8, 0, id(12)));
    DONE(b, id(12));
}

static void receive_the_second(node *a, node *b, size_t size) {
    uint8_t *in = allocate(size);
    POST(fi_trecv(b->ep, in, size, NULL, ANY, 7, 0, id(12)));
    DONE(b, id(12));
    DONE(a, id(11));
    CHECK(is_pattern(in, 1, size));
}

TEST(a_claimed_message_goes_only_to_its_claimant) {
    PAIR(a, b);
    BOTH_SIZES(size) {
        uint8_t *in = allocate(size);
        send_two(a, b, size);
        POST(receive_with(b, NULL, 0, 7, id(1), FI_PEEK | FI_CLAIM));
        EXPECT(size, DONE(b, id(1)).entry.len);
        receive_the_second(a, b, size);
        POST(receive_with(b, NULL, 0, 7, id(2), FI_PEEK | FI_CLAIM));
        FAILED(b, id(2), FI_ENOMSG);
        POST(receive_with(b, in, size, 7, id(1), FI_CLAIM));
        event got = DONE(b, id(1));
        CHECK(got.entry.len == size && got.entry.tag == 7 && is_pattern(in, 0, size));
        DONE(a, id(10));
    }
}

TEST(a_discarded_message_is_gone_and_its_send_completes) {
    PAIR(a, b);
    BOTH_SIZES(size) {
        for (int claim = 0; claim < 2; claim++) {
            uint8_t *in = allocate(size);
            send_two(a, b, size);
            if (claim) {
                POST(receive_with(b, NULL, 0, 7, id(1), FI_PEEK | FI_CLAIM));
                DONE(b, id(1));
            }
            POST(receive_with(b, in, size, 7, id(1), (claim ? FI_CLAIM : FI_PEEK) | FI_DISCARD));
            DONE(b, id(1));
            receive_the_second(a, b, size);
            DONE(a, id(10));
            CHECK(untouched(in, size));
        }
    }
}

TEST(a_cancelled_receive_takes_no_message) {
    PAIR(a, b);
    char first = 0, second = 0;
    POST(fi_trecv(b->ep, &first, 1, NULL, ANY, 1, 0, id(1)));
    POST(fi_trecv(b->ep, &second, 1, NULL, ANY, 1, 0, id(2)));
    POST(fi_recv(b->ep, &first, 1, NULL, ANY, id(3)));
    OK(fi_cancel(&b->ep->fid, id(1)));
    CHECK(HAS(FAILED(b, id(1), FI_ECANCELED).entry.flags, FI_TAGGED | FI_RECV));
    OK(fi_cancel(&b->ep->fid, id(3)));
    CHECK(HAS(FAILED(b, id(3), FI_ECANCELED).entry.flags, FI_MSG | FI_RECV));
    POST(fi_tinject(a->ep, "x", 1, PEER, 1));
    DONE(b, id(2));
    // The manual gives no result for an operation that is over, only that nothing is queued.
    fi_cancel(&b->ep->fid, id(2));
    CHECK(quiet(b) && first == 0 && second == 'x');
}

static void overflow(size_t size, size_t room, bool unexpected) {
    PAIR(a, b);
    uint8_t *in = allocate(size), *out = pattern(1, size);
    if (!unexpected) POST(fi_trecv(b->ep, in, room, NULL, ANY, 0, 0xF, id(1)));
    POST(fi_tsend(a->ep, out, size, NULL, PEER, 3, id(2)));
    if (unexpected) {
        await_arrival(b, 3);
        POST(fi_trecv(b->ep, in, room, NULL, ANY, 0, 0xF, id(1)));
    }
    event got = FAILED(b, id(1), FI_ETRUNC);
    EXPECT(room, got.entry.len);
    EXPECT(size - room, got.entry.olen);
    CHECK(got.entry.tag == 3 && HAS(got.entry.flags, FI_TAGGED | FI_RECV));
    CHECK(is_pattern(in, 1, room) && untouched(in + room, size - room));
    DONE(a, id(2));
    exchange(a, PEER, b, size);
}

TEST(a_short_message_is_truncated) {
    for (int i = 0; i < 4; i++) overflow(SHORT, i / 2 * (SHORT - 1), i % 2);
}

TEST(a_long_message_is_truncated) {
    size_t rooms[] = {0, SHORT, LONG - 1};
    for (int i = 0; i < 6; i++) overflow(LONG, rooms[i / 2], i % 2);
}

TEST(an_endpoint_sends_to_itself) {
    node *a = OPEN();
    EXPECT(PEER, insert(a, a));
    BOTH_SIZES(size) {
        exchange(a, PEER, a, size);
        send_two(a, a, size);
        uint8_t *in = allocate(size);
        POST(fi_trecv(a->ep, in, size, NULL, PEER, 7, 0, id(1)));
        EXPECT(PEER, DONE(a, id(1)).source);
        DONE(a, id(10));
        CHECK(is_pattern(in, 0, size));
        receive_the_second(a, a, size);
    }
}

TEST(endpoints_of_one_domain_have_separate_messages) {
    node *a = OPEN(), *b = OPEN(.domain_of = a), *c = OPEN();
    introduce(a, b);
    fi_addr_t to_a = insert(c, a), to_b = insert(c, b);
    BOTH_SIZES(size) {
        exchange(a, PEER, b, size);
        exchange(b, PEER, a, size);
        exchange(c, to_a, a, size);
    }
    POST(fi_trecv(a->ep, NULL, 0, NULL, ANY, 0, ~0ull, id(1)));
    exchange(c, to_b, b, SHORT);
    CHECK(quiet(a));
}
