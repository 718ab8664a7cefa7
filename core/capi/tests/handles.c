// Every function refuses a handle that is null, misaligned, never initialised, copied, closed, of
// another kind, or in the middle of a call.

#include "support.h"

static char buffer[8];
static size_t len;
static uint64_t wide;
static lapwing_detail detail = {.size = sizeof detail};

static void channel_calls(lapwing_status status, void *channel) {
    static LAPWING_STORAGE(storage, LAPWING_CHANNEL_STORAGE_SIZE);
    lapwing_channel *sender;
    uint32_t tag;
    EXPECT(status, lapwing_channel_split(channel, storage, sizeof storage, &sender));
    EXPECT(status, lapwing_channel_poll(channel));
    EXPECT(status, lapwing_channel_send(channel, 0, buffer, 8));
    EXPECT(status, lapwing_channel_recv(channel, buffer, 8, &tag, &len));
    EXPECT(status, lapwing_channel_discard(channel));
    EXPECT(status, lapwing_channel_acknowledge(channel));
    EXPECT(status, lapwing_channel_flush(channel));
    EXPECT(status, lapwing_channel_arm_recv(channel));
    EXPECT(status, lapwing_channel_arm_send(channel, 8));
    EXPECT(status, lapwing_channel_arm_flush(channel));
    EXPECT(status, lapwing_channel_reset(channel, &wide));
    EXPECT(status, lapwing_channel_max_payload(channel, &len));
    EXPECT(status, lapwing_channel_detail(channel, &detail));
    EXPECT(status, lapwing_channel_close(channel));
}

static void pool_calls(lapwing_status status, void *pool) {
    lapwing_scb scb = 1 << 16;
    void *data;
    EXPECT(status, lapwing_pool_alloc(pool, 8, &scb));
    EXPECT(status, lapwing_pool_payload(pool, scb, &data, &len));
    EXPECT(status, lapwing_pool_release(pool, scb));
    EXPECT(status, lapwing_pool_available(pool, &len, &len));
    EXPECT(status, lapwing_pool_arm(pool, 8));
    EXPECT(status, lapwing_pool_close(pool));
}

static void endpoint_calls(lapwing_status status, void *domain, uint32_t lane) {
    uint32_t tag;
    EXPECT(status, lapwing_endpoint_status(domain, lane));
    EXPECT(status, lapwing_endpoint_reset(domain, lane, &wide));
    EXPECT(status, lapwing_endpoint_pause(domain, lane));
    EXPECT(status, lapwing_endpoint_resume(domain, lane));
    EXPECT(status, lapwing_endpoint_max_frame(domain, lane, &len));
    EXPECT(status, lapwing_endpoint_send(domain, lane, 0, buffer, 8));
    EXPECT(status, lapwing_endpoint_try_send(domain, lane, 0, buffer, 8));
    EXPECT(status, lapwing_endpoint_send_buffer(domain, lane, 0, buffer, 8, NULL));
    EXPECT(status, lapwing_endpoint_recv(domain, lane, buffer, 8, &tag, &len));
    EXPECT(status, lapwing_endpoint_discard(domain, lane));
    EXPECT(status, lapwing_endpoint_register(domain, lane, buffer, 8, 0, &wide));
    EXPECT(status, lapwing_endpoint_lend(domain, lane, buffer, 8, NULL));
    EXPECT(status, lapwing_endpoint_flush(domain, lane, NULL));
    EXPECT(status, lapwing_endpoint_put(domain, lane, 0, 0, buffer, 8, NULL));
    EXPECT(status, lapwing_endpoint_put_buffer(domain, lane, 0, 0, buffer, 8, NULL));
    EXPECT(status, lapwing_endpoint_get(domain, lane, 0, 0, buffer, 8, NULL));
    EXPECT(status, lapwing_endpoint_destroy(domain, lane));
}

static void domain_calls(lapwing_status status, void *domain) {
    lapwing_completion done = {.size = sizeof done};
    EXPECT(status, lapwing_domain_poll(domain, 0, NULL, NULL, NULL));
    EXPECT(status, lapwing_domain_delivered(domain));
    EXPECT(status, lapwing_domain_arm(domain));
    EXPECT(status, lapwing_domain_read(domain, 0, buffer, 8));
    EXPECT(status, lapwing_domain_defer(domain));
    EXPECT(status, lapwing_domain_completion(domain, &done));
    EXPECT(status, lapwing_domain_detail(domain, &detail));
    EXPECT(status, lapwing_domain_register(domain, buffer, 8, LAPWING_ACCESS_READ, &wide));
    EXPECT(status, lapwing_domain_deregister(domain, 0));
    EXPECT(status, lapwing_endpoint_create(domain, 0));
    endpoint_calls(status, domain, 0);
    EXPECT(status, lapwing_domain_close(domain));
}

TEST(a_bad_handle_is_refused) {
    void (*calls[])(lapwing_status, void *) = {channel_calls, pool_calls, domain_calls};
    void *handles[] = {open_channel(side_a()), open_pool(pool_config()),
                       open_domain(domain_config(side_a()))};
    static const uint64_t read_only_zeros[1];
    for (size_t kind = 0; kind < 3; kind++) {
        calls[kind](LAPWING_ERR_NULL, NULL);
        calls[kind](LAPWING_ERR_MISALIGNED, (char *)handles[kind] + 1);
        calls[kind](LAPWING_ERR_HANDLE, allocate(8));
        calls[kind](LAPWING_ERR_HANDLE, (void *)read_only_zeros);
        calls[kind](LAPWING_ERR_HANDLE, memcpy(allocate(256), handles[kind], 256));
        calls[kind](LAPWING_ERR_HANDLE, handles[(kind + 1) % 3]);
        calls[kind](LAPWING_ERR_HANDLE, handles[(kind + 2) % 3]);
    }
    OK(lapwing_channel_close(handles[0]));
    OK(lapwing_pool_close(handles[1]));
    OK(lapwing_domain_close(handles[2]));
    for (size_t kind = 0; kind < 3; kind++) calls[kind](LAPWING_ERR_HANDLE, handles[kind]);
}

TEST(a_lane_without_an_endpoint_is_refused) {
    lapwing_domain_config config = domain_config(side_a());
    lapwing_domain *domain;
    OK(lapwing_domain_init(allocate(domain_size(config)), domain_size(config), &config, &domain));
    endpoint_calls(LAPWING_ERR_STALE, domain, 0);
    endpoint_calls(LAPWING_ERR_OUT_OF_RANGE, domain, 1);
    EXPECT(LAPWING_ERR_OUT_OF_RANGE, lapwing_endpoint_create(domain, 1 << 16));
    OK(lapwing_endpoint_create(domain, 0));
    EXPECT(LAPWING_ERR_IN_USE, lapwing_endpoint_create(domain, 0));
    OK(lapwing_endpoint_destroy(domain, 0));
    endpoint_calls(LAPWING_ERR_STALE, domain, 0);
    OK(lapwing_endpoint_create(domain, 0));
    EXPECT(LAPWING_ERR_NOT_CONNECTED, lapwing_endpoint_status(domain, 0));
}

typedef struct {
    void (*calls)(lapwing_status, void *);
    lapwing_status status;
    void *handle;
    int rings;
} intruder;

static void intrude(void *context) {
    intruder *it = context;
    it->calls(it->status, it->handle);
    it->rings++;
}

static lapwing_channel_config intruded(intruder *it) {
    lapwing_channel_config config = side_a();
    config.context = it;
    config.doorbell = intrude;
    return config;
}

TEST(a_doorbell_cannot_reenter_its_channel) {
    intruder it = {channel_calls, LAPWING_ERR_NULL, NULL, 0};
    lapwing_channel *channel = open_channel(intruded(&it));
    it = (intruder){channel_calls, LAPWING_ERR_BUSY, channel, 0};
    uint64_t confirmed;
    OK(lapwing_channel_reset(channel, &confirmed));
    CHECK(it.rings > 0);
    it = (intruder){channel_calls, LAPWING_ERR_HANDLE, channel, 0};
    OK(lapwing_channel_close(channel));
    CHECK(it.rings > 0);
}

TEST(a_doorbell_cannot_reenter_its_domain) {
    intruder it = {domain_calls, LAPWING_ERR_NULL, NULL, 0};
    lapwing_domain *domain = open_domain(domain_config(intruded(&it)));
    it = (intruder){domain_calls, LAPWING_ERR_BUSY, domain, 0};
    uint64_t confirmed;
    OK(lapwing_endpoint_reset(domain, 0, &confirmed));
    CHECK(it.rings > 0);
}

TEST(a_restart_ends_the_old_handle_before_any_callback) {
    void *storage = allocate(LAPWING_CHANNEL_STORAGE_SIZE);
    lapwing_channel_config config = side_a();
    lapwing_channel *channel;
    OK(lapwing_channel_init(storage, LAPWING_CHANNEL_STORAGE_SIZE, &config, &channel));
    intruder it = {channel_calls, LAPWING_ERR_HANDLE, channel, 0};
    config = intruded(&it);
    OK(lapwing_channel_init(storage, LAPWING_CHANNEL_STORAGE_SIZE, &config, &channel));
    CHECK(it.rings > 0);
}

// Expects `status` from a second init with these arguments, and the first handle to have ended.
#define FAILED_RESTART(kind, status, ...)                                                          \
    do {                                                                                           \
        lapwing_##kind *handle;                                                                    \
        OK(lapwing_##kind##_init(storage, size, &kind, &handle));                                  \
        void *old = handle;                                                                        \
        EXPECT(status, lapwing_##kind##_init(storage, __VA_ARGS__));                               \
        kind##_calls(LAPWING_ERR_HANDLE, old);                                                     \
    } while (0)

TEST(a_restart_that_fails_ends_the_old_handle_too) {
    lapwing_channel_config channel = side_a();
    lapwing_pool_config pool = pool_config();
    lapwing_domain_config domain = domain_config(channel), bad = domain;
    bad.quota = 1 << 16;
    size_t size = domain_size(domain);
    void *storage = allocate(size);
    FAILED_RESTART(channel, LAPWING_ERR_NO_SPACE, 8, &channel, &handle);
    FAILED_RESTART(pool, LAPWING_ERR_NULL, size, NULL, &handle);
    FAILED_RESTART(domain, LAPWING_ERR_NULL, size, &domain, NULL);
    FAILED_RESTART(domain, LAPWING_ERR_NO_SPACE, size - 1, &domain, &handle);
    FAILED_RESTART(domain, LAPWING_ERR_CONFIG, size, &bad, &handle);
}
