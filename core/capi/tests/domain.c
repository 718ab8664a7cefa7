// A domain's messages, completions, regions and time.

#include "support.h"

static uint8_t buffer[1024];
static uint32_t tag;
static size_t len;

static lapwing_status receive(lapwing_domain *domain) {
    return lapwing_endpoint_recv(domain, 0, buffer, sizeof buffer, &tag, &len);
}

TEST(send_queues_where_try_send_refuses) {
    lapwing_channel_config channel = side_a();
    lapwing_domain_config config = domain_config(channel);
    config.cap = 2;
    pair both = {open_domain(config), open_domain(domain_config(side_b(channel)))};
    uint8_t *message = pattern(3, 1025);
    OK(lapwing_endpoint_max_frame(both.a, 0, &len));
    CHECK(len == FRAME);
    EXPECT(LAPWING_ERR_WOULD_BLOCK, lapwing_endpoint_try_send(both.a, 0, 0, message, 1));
    EXPECT(LAPWING_ERR_TOO_BIG, lapwing_endpoint_try_send(both.a, 0, 0, message, FRAME + 1));
    EXPECT(LAPWING_ERR_TOO_BIG, lapwing_endpoint_send(both.a, 0, 0, message, 1025));
    CHECK(domain_detail(both.a).len == 1024);
    OK(lapwing_endpoint_send(both.a, 0, 1, message, 5));
    OK(lapwing_endpoint_send(both.a, 0, 2, message, 1024));
    EXPECT(LAPWING_ERR_WOULD_BLOCK, lapwing_endpoint_send(both.a, 0, 3, NULL, 0));

    settle(both);
    EXPECT(LAPWING_ERR_BUFFER_TOO_SMALL, lapwing_endpoint_recv(both.b, 0, NULL, 0, &tag, &len));
    CHECK(len == 5);
    OK(receive(both.b));
    CHECK(tag == 1);
    for (int i = 0; i < 20 && receive(both.b) == LAPWING_ERR_WOULD_BLOCK; i++) settle(both);
    CHECK(tag == 2 && len == 1024 && memcmp(buffer, message, 1024) == 0);
}

TEST(a_large_message_goes_from_buffer_to_lent_buffer) {
    pair both = open_pair();
    uint8_t *message = pattern(5, 5000), *small = allocate(4999), *large = allocate(6000);
    int contexts[3];
    OK(lapwing_endpoint_send_buffer(both.a, 0, 9, message, 5000, &contexts[0]));
    OK(lapwing_endpoint_flush(both.a, 0, &contexts[1]));
    OK(lapwing_endpoint_lend(both.b, 0, small, 4999, NULL));
    settle(both);
    CHECK(COMPLETION(both.b, LAPWING_TASK_RECEIVE, LAPWING_ERR_BUFFER_TOO_SMALL).buffer == small);
    CHECK(domain_detail(both.b).len == 5000);
    lapwing_completion done = {.size = sizeof done};
    EXPECT(LAPWING_ERR_WOULD_BLOCK, lapwing_domain_completion(both.a, &done));

    OK(lapwing_endpoint_lend(both.b, 0, large, 6000, &contexts[2]));
    settle(both);
    done = COMPLETION(both.b, LAPWING_TASK_RECEIVE, LAPWING_OK);
    CHECK(done.buffer == large && done.context == &contexts[2] && done.tag == 9);
    CHECK(done.len == 5000 && memcmp(large, message, 5000) == 0);
    done = COMPLETION(both.a, LAPWING_TASK_SEND, LAPWING_OK);
    CHECK(done.buffer == message && done.context == &contexts[0]);
    done = COMPLETION(both.a, LAPWING_TASK_FLUSH, LAPWING_OK);
    CHECK(done.buffer == NULL && done.context == &contexts[1]);
}

TEST(a_reset_or_a_destroyed_endpoint_hands_its_buffers_back) {
    pair both = open_pair();
    uint64_t confirmed;
    OK(lapwing_endpoint_send(both.a, 0, 0, NULL, 0));
    OK(lapwing_endpoint_send_buffer(both.a, 0, 0, "constant", 8, NULL));
    settle(both);
    OK(receive(both.b));
    settle(both);
    OK(lapwing_endpoint_reset(both.a, 0, &confirmed));
    CHECK(confirmed == 1);
    COMPLETION(both.a, LAPWING_TASK_SEND, LAPWING_ERR_RESET);
    CHECK(domain_detail(both.a).cause == LAPWING_CAUSE_LOCAL);

    OK(lapwing_endpoint_lend(both.a, 0, buffer, 8, NULL));
    OK(lapwing_endpoint_destroy(both.a, 0));
    CHECK(COMPLETION(both.a, LAPWING_TASK_RECEIVE, LAPWING_ERR_RESET).buffer == buffer);

    OK(lapwing_endpoint_create(both.a, 0));
    OK(lapwing_endpoint_send(both.a, 0, 4, NULL, 0));
    OK(receive(both.b));
    EXPECT(LAPWING_ERR_RESET, receive(both.b));
    settle(both);
    OK(receive(both.b));
    CHECK(tag == 4);
}

TEST(a_closed_domain_closes_its_channels) {
    pair both = open_pair();
    OK(lapwing_domain_close(both.a));
    EXPECT(LAPWING_ERR_CLOSED, receive(both.b));
}

TEST(puts_and_gets_keep_to_their_region) {
    pair both = open_pair();
    uint8_t *region = pattern(0, 3000), *large = pattern(7, 2000), *copy = allocate(3000);
    lapwing_key key, read_only, extra;
    uint32_t rights = LAPWING_ACCESS_READ | LAPWING_ACCESS_WRITE | LAPWING_ACCESS_ATOMIC;
    OK(lapwing_domain_register(both.b, region, 3000, rights, &key));
    OK(lapwing_domain_register(both.b, buffer, 8, LAPWING_ACCESS_READ, &read_only));
    EXPECT(LAPWING_ERR_EXHAUSTED, lapwing_domain_register(both.b, copy, 8, 0, &extra));

    // The owner may use its region between calls.
    region[2999] = 0xEE;
    EXPECT(LAPWING_ERR_TOO_BIG, lapwing_endpoint_put(both.a, 0, key, 0, large, 2000, NULL));
    OK(lapwing_endpoint_put(both.a, 0, key, 1, "abc", 3, &key));
    OK(lapwing_endpoint_put_buffer(both.a, 0, key, 500, large, 2000, NULL));
    OK(lapwing_endpoint_get(both.a, 0, key, 1, copy, 2999, NULL));
    settle(both);
    CHECK(COMPLETION(both.a, LAPWING_TASK_PUT, LAPWING_OK).context == &key);
    CHECK(COMPLETION(both.a, LAPWING_TASK_PUT, LAPWING_OK).buffer == large);
    CHECK(COMPLETION(both.a, LAPWING_TASK_GET, LAPWING_OK).len == 2999);
    CHECK(memcmp(region + 1, "abc", 3) == 0 && memcmp(region + 500, large, 2000) == 0);
    CHECK(memcmp(copy, region + 1, 2999) == 0 && copy[2998] == 0xEE);

    OK(lapwing_domain_deregister(both.b, key));
    EXPECT(LAPWING_ERR_REFUSED, lapwing_domain_deregister(both.b, key));
    OK(lapwing_endpoint_get(both.a, 0, key, 0, copy, 1, NULL));
    OK(lapwing_endpoint_get(both.a, 0, read_only, 8, copy + 1, 1, NULL));
    OK(lapwing_endpoint_put(both.a, 0, read_only, 0, "x", 1, NULL));
    OK(lapwing_endpoint_flush(both.a, 0, NULL));
    settle(both);
    COMPLETION(both.a, LAPWING_TASK_GET, LAPWING_ERR_REFUSED);
    CHECK(domain_detail(both.a).cause == LAPWING_CAUSE_KEY);
    COMPLETION(both.a, LAPWING_TASK_GET, LAPWING_ERR_REFUSED);
    CHECK(domain_detail(both.a).cause == LAPWING_CAUSE_RANGE);
    COMPLETION(both.a, LAPWING_TASK_PUT, LAPWING_ERR_REFUSED);
    CHECK(domain_detail(both.a).cause == LAPWING_CAUSE_RIGHTS);
    COMPLETION(both.a, LAPWING_TASK_FLUSH, LAPWING_ERR_REFUSED);
}

TEST(a_domain_without_regions_refuses_accesses_and_stays_connected) {
    lapwing_channel_config channel = side_a();
    lapwing_domain_config config = domain_config(side_b(channel));
    config.regions = 0;
    pair both = {open_domain(domain_config(channel)), open_domain(config)};
    OK(lapwing_endpoint_put(both.a, 0, 0, 0, "x", 1, NULL));
    OK(lapwing_endpoint_get(both.a, 0, 123, 0, buffer, 1, NULL));
    settle(both);
    COMPLETION(both.a, LAPWING_TASK_PUT, LAPWING_ERR_REFUSED);
    COMPLETION(both.a, LAPWING_TASK_GET, LAPWING_ERR_REFUSED);
    OK(lapwing_endpoint_status(both.b, 0));
}

TEST(an_access_needs_a_frame_of_32_bytes) {
    lapwing_channel_config channel = side_a();
    channel.line = 8;
    channel.ring_a_to_b = 64;
    channel.ring_b_to_a = 80;
    pair both = {open_domain(domain_config(channel)), open_domain(domain_config(side_b(channel)))};
    EXPECT(LAPWING_ERR_TOO_BIG, lapwing_endpoint_put(both.a, 0, 0, 0, "x", 1, NULL));
    OK(lapwing_endpoint_put(both.b, 0, 0, 0, "x", 1, NULL));
}

TEST(an_idle_domain_sleeps_until_its_doorbell) {
    int rings = 0;
    lapwing_channel_config a = side_a(), b = side_b(a);
    a.context = &rings;
    a.doorbell = count_call;
    pair both = {open_domain(domain_config(a)), open_domain(domain_config(b))};
    settle(both);
    uint64_t deadline;
    OK(lapwing_domain_poll(both.b, 0, NULL, NULL, &deadline));
    CHECK(deadline == LAPWING_NEVER);
    OK(lapwing_domain_arm(both.b));
    rings = 0;
    OK(lapwing_endpoint_send(both.a, 0, 0, NULL, 0));
    CHECK(rings == 1);
    EXPECT(LAPWING_READY, lapwing_domain_arm(both.b));
}

TEST(an_absent_peer_is_unreachable_after_the_timeout) {
    lapwing_domain_config config = domain_config(side_a());
    config.liveness_us = 450000;
    lapwing_domain *domain = open_domain(config);
    uint64_t start = (uint64_t)1 << 40, now = start, deadline;
    for (int polls = 0; polls < 20; polls++, now = deadline) {
        OK(lapwing_domain_poll(domain, now, NULL, NULL, &deadline));
        if (lapwing_endpoint_status(domain, 0) != LAPWING_ERR_NOT_CONNECTED) break;
    }
    EXPECT(LAPWING_ERR_UNREACHABLE, lapwing_endpoint_status(domain, 0));
    CHECK(now - start > 450000 && now - start <= 550000);
}
