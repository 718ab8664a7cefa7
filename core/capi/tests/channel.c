// The channel, on each kind of memory.

#include <pthread.h>
#include <sched.h>

#include "support.h"

static uint8_t buffer[FRAME];
static uint32_t tag;
static size_t len;

static lapwing_status receive(lapwing_channel *channel) {
    return lapwing_channel_recv(channel, buffer, sizeof buffer, &tag, &len);
}

// Sends a message of every length each way.
static void exchange(lapwing_channel_config side_a, lapwing_channel_config side_b) {
    lapwing_channel *a = open_channel(side_a), *b = open_channel(side_b);
    connect_channels(a, b);
    for (uint32_t n = 0; n <= FRAME; n++) {
        uint8_t *message = pattern(n, n);
        OK(lapwing_channel_send(a, ~n, message, n));
        OK(receive(b));
        OK(lapwing_channel_send(b, tag, buffer, len));
        memset(buffer, 0, sizeof buffer);
        OK(receive(a));
        CHECK(tag == ~n && len == n && memcmp(buffer, message, n) == 0);
        EXPECT(LAPWING_ERR_WOULD_BLOCK, receive(a));
        EXPECT(LAPWING_ERR_WOULD_BLOCK, receive(b));
    }
}

TEST(messages_cross_normal_and_device_memory) {
    lapwing_channel_config a = side_a(), b = side_b(a);
    // Fitting the rings to the memory gives the same layout.
    b.ring_a_to_b = b.ring_b_to_a = 0;
    exchange(a, b);
    b.flags = LAPWING_CHANNEL_DEVICE_MEMORY;
    exchange(a, b);
}

// A side that sees only its own copy of the memory, so nothing crosses unless the hooks move it.
typedef struct {
    char *copy, *memory;
} cache;

static char *behind(cache *it, char *start, size_t size) {
    CHECK((uintptr_t)start % 32 == 0 && size % 32 == 0);
    return it->memory + (start - it->copy);
}

static void clean(void *it, void *start, size_t n) { memcpy(behind(it, start, n), start, n); }
static void invalidate(void *it, void *start, size_t n) { memcpy(start, behind(it, start, n), n); }

TEST(messages_cross_a_cache_that_is_not_coherent) {
    lapwing_channel_config a = side_a();
    a.line = 32;
    lapwing_channel_config b = side_b(a);
    cache of_b = {allocate(a.memory_size), a.memory};
    b.memory = of_b.copy;
    b.context = &of_b;
    b.clean = clean;
    b.invalidate = invalidate;
    exchange(a, b);
}

TEST(a_message_that_does_not_fit_is_refused) {
    lapwing_channel_config config = side_a();
    config.ring_b_to_a = RING / 2;
    config.align = 16;
    lapwing_channel *a = open_channel(config), *b = open_channel(side_b(config));
    EXPECT(LAPWING_ERR_NOT_CONNECTED, lapwing_channel_send(a, 0, NULL, 0));
    CHECK(channel_detail(a).status == LAPWING_OK);
    connect_channels(a, b);
    OK(lapwing_channel_max_payload(b, &len));
    CHECK(len == RING / 4 - 16);
    EXPECT(LAPWING_ERR_TOO_BIG, lapwing_channel_send(a, 0, buffer, FRAME));
    CHECK(channel_detail(a).len == RING / 2 - 16);

    OK(lapwing_channel_send(a, 1, "hello", 5));
    EXPECT(LAPWING_ERR_BUFFER_TOO_SMALL, lapwing_channel_recv(b, buffer, 4, &tag, &len));
    CHECK(len == 5 && channel_detail(b).len == 5);
    OK(receive(b));
    CHECK(tag == 1);
}

TEST(an_armed_side_gets_a_doorbell) {
    int rings_a = 0, rings_b = 0;
    lapwing_channel_config config = side_a();
    config.doorbell = count_call;
    config.context = &rings_b;
    lapwing_channel *a = open_channel(config);
    config.context = &rings_a;
    lapwing_channel *b = open_channel(side_b(config));
    connect_channels(a, b);

    OK(lapwing_channel_arm_recv(b));
    rings_a = rings_b = 0;
    OK(lapwing_channel_send(a, 0, NULL, 0));
    CHECK(rings_b == 1);
    EXPECT(LAPWING_READY, lapwing_channel_arm_recv(b));

    OK(lapwing_channel_arm_flush(a));
    OK(receive(b));
    EXPECT(LAPWING_ERR_WOULD_BLOCK, lapwing_channel_flush(a));
    OK(lapwing_channel_acknowledge(b));
    CHECK(rings_a == 1);
    EXPECT(LAPWING_READY, lapwing_channel_arm_flush(a));
    OK(lapwing_channel_flush(a));

    OK(lapwing_channel_send(a, 0, buffer, FRAME));
    EXPECT(LAPWING_ERR_WOULD_BLOCK, lapwing_channel_send(a, 0, buffer, FRAME));
    EXPECT(LAPWING_READY, lapwing_channel_arm_send(a, 1));
    OK(lapwing_channel_arm_send(a, FRAME));
    OK(receive(b));
    CHECK(rings_a == 2);
    EXPECT(LAPWING_READY, lapwing_channel_arm_send(a, FRAME));
}

TEST(a_polling_side_never_sleeps) {
    lapwing_channel_config config = side_a();
    config.flags = LAPWING_CHANNEL_POLLING;
    EXPECT(LAPWING_READY, lapwing_channel_arm_recv(open_channel(config)));
}

TEST(a_reset_tells_its_cause_and_what_arrived) {
    lapwing_channel_config config = side_a();
    lapwing_channel *a = open_channel(config), *b = open_channel(side_b(config));
    for (int restarts = 0; restarts < 2; restarts++) {
        connect_channels(a, b);
        for (int i = 0; i < 3; i++) OK(lapwing_channel_send(a, 0, NULL, 0));
        for (int i = 0; i < 2; i++) OK(receive(b));
        OK(lapwing_channel_acknowledge(b));
        uint64_t confirmed;
        if (restarts) {
            b = open_channel(side_b(config));
        } else {
            OK(lapwing_channel_reset(a, &confirmed));
            CHECK(confirmed == 2);
        }
    }
    EXPECT(LAPWING_ERR_RESET, lapwing_channel_poll(a));
    EXPECT(LAPWING_ERR_NOT_CONNECTED, lapwing_channel_poll(a));
    lapwing_detail detail = channel_detail(a);
    CHECK(detail.status == LAPWING_ERR_RESET && detail.cause == LAPWING_CAUSE_PEER);
    CHECK(detail.confirmed == 2);

    // A frame begins with its length, and the ring from B is last in the memory.
    connect_channels(a, b);
    OK(lapwing_channel_send(b, 0, NULL, 0));
    ((uint8_t *)config.memory)[config.memory_size - RING + 2] = 0xFF;
    EXPECT(LAPWING_ERR_RESET, receive(a));
    CHECK(channel_detail(a).cause == LAPWING_CAUSE_VIOLATION);
}

TEST(a_side_that_only_sends_lets_a_restarted_peer_in) {
    lapwing_channel_config config = side_a();
    lapwing_channel *a = open_channel(config), *b = open_channel(side_b(config));
    connect_channels(a, b);
    b = open_channel(side_b(config));
    // Too few sends to fill the ring.
    lapwing_status status = LAPWING_ERR_NOT_CONNECTED;
    for (int i = 0; i < 8 && status != LAPWING_OK; i++) {
        lapwing_channel_send(a, 0, NULL, 0);
        status = receive(b);
    }
    OK(status);
}

static void mismatch(lapwing_channel_config ours, lapwing_channel_config theirs,
                     lapwing_detail wanted) {
    lapwing_channel *a = open_channel(ours), *b = open_channel(theirs);
    lapwing_channel_poll(b);
    EXPECT(LAPWING_ERR_MISMATCH, lapwing_channel_poll(a));
    lapwing_detail got = channel_detail(a);
    CHECK(got.cause == wanted.cause && got.ours == wanted.ours && got.theirs == wanted.theirs);
}

TEST(a_mismatch_names_the_field) {
#define DIFFER(field, why, our_value, their_value)                                                 \
    do {                                                                                           \
        lapwing_channel_config a = side_a(), b = side_b(a);                                        \
        b.field = their_value;                                                                     \
        mismatch(a, b, (lapwing_detail){.cause = why, .ours = our_value, .theirs = their_value});  \
    } while (0)
    DIFFER(line, LAPWING_CAUSE_LINE, 128, 64);
    DIFFER(align, LAPWING_CAUSE_ALIGN, 8, 16);
    DIFFER(ring_a_to_b, LAPWING_CAUSE_RING_A_TO_B, RING, 256);
    DIFFER(ring_b_to_a, LAPWING_CAUSE_RING_B_TO_A, RING, 128);
}

TEST(a_close_comes_after_the_last_message) {
    lapwing_channel_config config = side_a();
    lapwing_channel *a = open_channel(config), *b = open_channel(side_b(config));
    connect_channels(a, b);
    OK(lapwing_channel_send(a, 0, NULL, 0));
    OK(lapwing_channel_close(a));
    OK(receive(b));
    EXPECT(LAPWING_ERR_CLOSED, receive(b));
}

static lapwing_channel *split(lapwing_channel *channel) {
    size_t size = LAPWING_CHANNEL_STORAGE_SIZE;
    lapwing_channel *sender;
    OK(lapwing_channel_split(channel, allocate(size), size, &sender));
    return sender;
}

TEST(each_half_refuses_the_calls_of_the_other) {
    lapwing_channel_config config = side_a();
    lapwing_channel *receiver = open_channel(config), *b = open_channel(side_b(config));
    lapwing_channel *sender = split(receiver), *again;
    size_t size = LAPWING_CHANNEL_STORAGE_SIZE;
    uint64_t confirmed;
    EXPECT(LAPWING_ERR_HANDLE, lapwing_channel_split(receiver, sender, size, &again));
    EXPECT(LAPWING_ERR_HANDLE, lapwing_channel_split(sender, receiver, size, &again));
    EXPECT(LAPWING_ERR_HANDLE, lapwing_channel_send(receiver, 0, NULL, 0));
    EXPECT(LAPWING_ERR_HANDLE, lapwing_channel_flush(receiver));
    EXPECT(LAPWING_ERR_HANDLE, receive(sender));
    EXPECT(LAPWING_ERR_HANDLE, lapwing_channel_reset(sender, &confirmed));

    connect_channels(receiver, b);
    OK(lapwing_channel_send(sender, 0, NULL, 0));
    OK(receive(b));
    OK(lapwing_channel_acknowledge(b));
    OK(lapwing_channel_reset(receiver, &confirmed));
    EXPECT(LAPWING_ERR_RESET, lapwing_channel_poll(sender));
    CHECK(channel_detail(sender).cause == LAPWING_CAUSE_LOCAL);
    CHECK(confirmed == 0 && channel_detail(sender).confirmed == 1);
    OK(lapwing_channel_close(sender));
    OK(lapwing_channel_close(receiver));
}

enum { STREAM = 20000 };

static void *send_stream(void *sender) {
    for (uint32_t n = 0; n < STREAM; n++) {
        lapwing_status status;
        while ((status = lapwing_channel_send(sender, n, &n, 4)) == LAPWING_ERR_WOULD_BLOCK) {
            sched_yield();
        }
        OK(status);
    }
    return NULL;
}

TEST(one_thread_sends_while_another_receives) {
    lapwing_channel_config config = side_a();
    lapwing_channel *a = open_channel(config), *b = open_channel(side_b(config));
    connect_channels(a, b);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, send_stream, split(a)) == 0);
    for (uint32_t n = 0; n < STREAM; n++) {
        while (receive(b) == LAPWING_ERR_WOULD_BLOCK) sched_yield();
        OK(lapwing_channel_send(b, tag, buffer, len));
        OK(receive(a));
        CHECK(tag == n && len == 4 && memcmp(buffer, &n, 4) == 0);
    }
    CHECK(pthread_join(thread, NULL) == 0);
}

TEST(a_message_that_is_too_long_for_a_channels_reader_can_be_discarded) {
    for (int is_split = 0; is_split < 2; is_split++) {
        lapwing_channel_config config = side_a();
        lapwing_channel *a = open_channel(config), *b = open_channel(side_b(config)), *sender;
        connect_channels(a, b);
        size_t size = LAPWING_CHANNEL_STORAGE_SIZE, got;
        if (is_split) OK(lapwing_channel_split(b, allocate(size), size, &sender));
        uint8_t *small = allocate(64);
        uint32_t kind;
        EXPECT(LAPWING_ERR_WOULD_BLOCK, lapwing_channel_discard(b));
        OK(lapwing_channel_send(a, 1, pattern(1, 100), 100));
        OK(lapwing_channel_send(a, 2, "next", 4));
        EXPECT(LAPWING_ERR_BUFFER_TOO_SMALL, lapwing_channel_recv(b, small, 64, &kind, &got));
        OK(lapwing_channel_discard(b));
        OK(lapwing_channel_recv(b, small, 64, &kind, &got));
        CHECK(kind == 2 && got == 4);
    }
}
