// With default settings, nothing that was accepted is lost in silence, and no retry loop hangs.

#include "support.h"

enum { SECOND = 1000000 };

static uint8_t buffer[1024];
static uint32_t tag;
static size_t len;

static lapwing_status receive(lapwing_domain *domain, size_t capacity) {
    return lapwing_endpoint_recv(domain, 0, buffer, capacity, &tag, &len);
}

// Polls both until `b` has a message, or an error.
static lapwing_status await_message(pair both, size_t capacity) {
    lapwing_status status = receive(both.b, capacity);
    for (int i = 0; i < 20 && status == LAPWING_ERR_WOULD_BLOCK; i++) {
        settle(both);
        status = receive(both.b, capacity);
    }
    return status;
}

// Sends frames until the ring is full and one is queued. Returns how many it has sent.
static uint32_t overfill(lapwing_domain *domain) {
    uint32_t sent = 0;
    while (lapwing_endpoint_try_send(domain, 0, sent, buffer, 64) == LAPWING_OK) sent++;
    OK(lapwing_endpoint_send(domain, 0, sent, buffer, 64));
    return sent + 1;
}

TEST(a_domain_says_when_closing_would_lose_nothing) {
    pair both = open_pair();
    OK(lapwing_domain_delivered(both.a));
    uint32_t sent = overfill(both.a);
    settle(both);
    EXPECT(LAPWING_ERR_WOULD_BLOCK, lapwing_domain_delivered(both.a));
    for (int i = 0; i < 3; i++) OK(receive(both.b, 64));
    settle(both);
    OK(lapwing_domain_delivered(both.a));
    OK(lapwing_domain_close(both.a));
    for (uint32_t i = 3; i < sent; i++) {
        OK(receive(both.b, 64));
        CHECK(tag == i);
    }
    EXPECT(LAPWING_ERR_CLOSED, receive(both.b, 64));
}

TEST(closing_a_domain_sends_what_there_is_room_for) {
    pair both = open_pair();
    uint32_t sent = overfill(both.a);
    for (uint32_t i = 0; i < sent - 1; i++) OK(receive(both.b, 64));
    OK(lapwing_domain_close(both.a));
    OK(receive(both.b, 64));
    CHECK(tag == sent - 1);
}

TEST(a_close_that_loses_a_message_says_so) {
    pair full = open_pair();
    overfill(full.a);
    EXPECT(LAPWING_ERR_UNDELIVERED, lapwing_domain_close(full.a));
    EXPECT(LAPWING_ERR_HANDLE, lapwing_domain_close(full.a));

    lapwing_domain *alone = open_domain(domain_config(side_a()));
    OK(lapwing_endpoint_send(alone, 0, 1, "x", 1));
    EXPECT(LAPWING_ERR_UNDELIVERED, lapwing_domain_close(alone));

    pair left = open_pair();
    OK(lapwing_endpoint_send(left.a, 0, 1, "x", 1));
    OK(lapwing_domain_close(left.b));
    EXPECT(LAPWING_ERR_UNDELIVERED, lapwing_domain_close(left.a));
}

TEST(destroying_an_endpoint_with_a_queue_says_so) {
    pair both = open_pair();
    overfill(both.a);
    EXPECT(LAPWING_ERR_UNDELIVERED, lapwing_endpoint_destroy(both.a, 0));
    EXPECT(LAPWING_ERR_STALE, lapwing_endpoint_status(both.a, 0));
}

TEST(closing_a_channel_says_if_the_peer_left_without_a_message) {
    for (int variant = 0; variant < 8; variant++) {
        bool is_received = variant & 1, restarts = variant & 2, is_split = variant & 4;
        lapwing_channel_config config = side_a();
        lapwing_channel *a = open_channel(config), *b = open_channel(side_b(config));
        connect_channels(a, b);
        size_t size = LAPWING_CHANNEL_STORAGE_SIZE;
        if (is_split) OK(lapwing_channel_split(a, allocate(size), size, &a));
        OK(lapwing_channel_send(a, 1, "x", 1));
        if (is_received) OK(lapwing_channel_recv(b, buffer, 1, &tag, &len));
        OK(restarts ? lapwing_channel_reset(b, &(uint64_t){0}) : lapwing_channel_close(b));
        EXPECT(is_received ? LAPWING_OK : LAPWING_ERR_UNDELIVERED, lapwing_channel_close(a));
    }
}

TEST(a_message_that_is_too_long_for_an_endpoints_reader_can_be_discarded) {
    size_t sizes[] = {100, 1000, 5000};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        pair both = open_pair();
        EXPECT(LAPWING_ERR_WOULD_BLOCK, lapwing_endpoint_discard(both.b, 0));
        OK(lapwing_endpoint_send_buffer(both.a, 0, 1, pattern(1, sizes[i]), sizes[i], NULL));
        OK(lapwing_endpoint_send(both.a, 0, 2, "next", 4));
        lapwing_status status = await_message(both, 64);
        CHECK(status == LAPWING_ERR_BUFFER_TOO_SMALL || status == LAPWING_ERR_TOO_BIG);
        OK(lapwing_endpoint_discard(both.b, 0));
        OK(await_message(both, 64));
        CHECK(tag == 2 && len == 4);
    }
}

TEST(a_channel_that_only_retries_sends_reaches_each_new_peer) {
    lapwing_channel_config config = side_a(), wrong = side_b(config);
    wrong.align = 16;
    lapwing_channel *a = open_channel(config), *b = open_channel(wrong);
    for (int i = 0; i < 8; i++) lapwing_channel_poll(a), lapwing_channel_poll(b);
    EXPECT(LAPWING_ERR_MISMATCH, lapwing_channel_send(a, 0, "x", 1));
    for (uint32_t life = 0; life < 4; life++) {
        // Every other peer crashes.
        if (life % 2 == 0) OK(lapwing_channel_close(b));
        b = open_channel(side_b(config));
        int tries = 0;
        do {
            CHECK(tries++ < 1000);
            lapwing_channel_send(a, life, "x", 1);
        } while (lapwing_channel_recv(b, buffer, 1, &tag, &len) != LAPWING_OK);
        CHECK(tag == life);
    }
}

TEST(an_endpoint_that_only_retries_sends_reaches_each_new_peer) {
    lapwing_channel_config config = side_a(), wrong = side_b(config);
    wrong.align = 16;
    pair both = {open_domain(domain_config(config)), open_domain(domain_config(wrong))};
    settle(both);
    EXPECT(LAPWING_ERR_MISMATCH, lapwing_endpoint_send(both.a, 0, 0, "x", 1));
    for (uint32_t life = 0; life < 4; life++) {
        if (life % 2 == 0) OK(lapwing_domain_close(both.b));
        both.b = open_domain(domain_config(side_b(config)));
        int tries = 0;
        do {
            CHECK(tries++ < 20);
            lapwing_endpoint_send(both.a, 0, life, "x", 1);
            settle(both);
        } while (receive(both.b, 1) != LAPWING_OK);
        CHECK(tag == life);
    }
}

TEST(a_timeout_works_across_the_wrap_of_a_32_bit_counter) {
    lapwing_domain_config config = domain_config(side_a());
    config.liveness_us = SECOND;
    lapwing_domain *domain = open_domain(config);
    uint32_t start = UINT32_MAX - SECOND / 2, now = start;
    for (int polls = 0; polls < 30; polls++) {
        uint64_t deadline;
        OK(lapwing_domain_poll(domain, now, NULL, NULL, &deadline));
        if (lapwing_endpoint_status(domain, 0) != LAPWING_ERR_NOT_CONNECTED) break;
        CHECK(deadline - now <= SECOND / 10);
        now += deadline - now;
    }
    EXPECT(LAPWING_ERR_UNREACHABLE, lapwing_endpoint_status(domain, 0));
    CHECK(now - start >= SECOND && now - start <= SECOND * 3 / 2);
}

TEST(unread_messages_hold_up_no_access_until_they_fill_the_ring) {
    pair both = open_pair();
    uint8_t *region = pattern(1, 8), *copy = allocate(8);
    lapwing_key key;
    OK(lapwing_domain_register(both.b, region, 8, LAPWING_ACCESS_READ, &key));
    OK(lapwing_endpoint_send(both.a, 0, 0, "x", 1));
    OK(lapwing_endpoint_send(both.b, 0, 0, "x", 1));
    OK(lapwing_endpoint_get(both.a, 0, key, 0, copy, 8, NULL));
    settle(both);
    COMPLETION(both.a, LAPWING_TASK_GET, LAPWING_OK);
    CHECK(memcmp(copy, region, 8) == 0);

    overfill(both.a);
    OK(lapwing_endpoint_get(both.a, 0, key, 0, copy, 8, NULL));
    for (uint64_t now = 0; now < 3 * SECOND; now += SECOND / 20) {
        OK(lapwing_domain_poll(both.a, now, NULL, NULL, NULL));
        OK(lapwing_domain_poll(both.b, now, NULL, NULL, NULL));
    }
    lapwing_completion done = {.size = sizeof done};
    EXPECT(LAPWING_ERR_UNREAD, lapwing_domain_completion(both.a, &done));
    EXPECT(LAPWING_ERR_UNREAD, lapwing_domain_delivered(both.a));
    EXPECT(LAPWING_ERR_UNREAD, lapwing_endpoint_try_send(both.a, 0, 0, NULL, 0));
    while (await_message(both, 64) == LAPWING_OK) continue;
    COMPLETION(both.a, LAPWING_TASK_GET, LAPWING_OK);
}

TEST(a_region_of_one_endpoint_refuses_another_peer_that_has_its_key) {
    lapwing_channel_config channels[] = {side_a(), side_a()};
    const lapwing_channel_config *pointers[] = {&channels[0], &channels[1]};
    lapwing_domain_config config = domain_config(channels[0]);
    config.channels = pointers;
    config.lanes = 2;
    lapwing_domain *owner = open_domain(config);
    lapwing_key key;
    OK(lapwing_endpoint_register(owner, 1, pattern(1, 8), 8, LAPWING_ACCESS_READ, &key));
    for (int lane = 0; lane < 2; lane++) {
        pair both = {owner, open_domain(domain_config(side_b(channels[lane])))};
        OK(lapwing_endpoint_get(both.b, 0, key, 0, buffer, 8, NULL));
        settle(both);
        COMPLETION(both.b, LAPWING_TASK_GET, lane == 1 ? LAPWING_OK : LAPWING_ERR_REFUSED);
    }
}

// The first key of a domain on new memory.
static lapwing_key first_key(uint32_t boots, size_t config_size) {
    lapwing_domain_config config = domain_config(side_a());
    config.size = config_size;
    config.seed[0] = boots;
    lapwing_key key;
    OK(lapwing_domain_register(open_domain(config), buffer, 8, 0, &key));
    return key;
}

TEST(keys_follow_from_the_seed_or_else_from_the_systems_randomness) {
    size_t size = sizeof(lapwing_domain_config);
    CHECK(first_key(1, size) == first_key(1, size));
    CHECK(first_key(1, size) != first_key(2, size));
    CHECK(first_key(0, size) != first_key(0, size));
    // The first version of the struct ended before the seed.
    size = offsetof(lapwing_domain_config, seed);
    CHECK(first_key(1, size) != first_key(1, size));
}
