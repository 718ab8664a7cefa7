// Builds the handles that the tests use, each in exactly the storage that its macro gives.

#include "support.h"

uint8_t *pattern(unsigned seed, size_t size) {
    uint8_t *bytes = allocate(size);
    for (size_t i = 0; i < size; i++) bytes[i] = (seed + i) % 251;
    return bytes;
}

void count_call(void *context) { ++*(int *)context; }

lapwing_channel_config side_a(void) {
    size_t size = LAPWING_CHANNEL_MEMORY_SIZE(RING, RING, 0);
    return (lapwing_channel_config){.size = sizeof(lapwing_channel_config),
                                    .memory = allocate(size),
                                    .memory_size = size,
                                    .side = LAPWING_SIDE_A,
                                    .ring_a_to_b = RING,
                                    .ring_b_to_a = RING};
}

lapwing_channel_config side_b(lapwing_channel_config a) {
    a.side = LAPWING_SIDE_B;
    return a;
}

lapwing_channel *open_channel(lapwing_channel_config config) {
    size_t size = LAPWING_CHANNEL_STORAGE_SIZE;
    lapwing_channel *channel;
    OK(lapwing_channel_init(allocate(size), size, &config, &channel));
    return channel;
}

void connect_channels(lapwing_channel *a, lapwing_channel *b) {
    for (int i = 0; i < 8; i++) {
        lapwing_channel_poll(a);
        lapwing_channel_poll(b);
    }
    OK(lapwing_channel_poll(a));
    OK(lapwing_channel_poll(b));
}

lapwing_detail channel_detail(lapwing_channel *channel) {
    lapwing_detail detail = {.size = sizeof detail};
    OK(lapwing_channel_detail(channel, &detail));
    return detail;
}

lapwing_pool_config pool_config(void) {
    return (lapwing_pool_config){.size = sizeof(lapwing_pool_config),
                                 .scbs = 4,
                                 .immediate = 64,
                                 .buffers = 1,
                                 .buffer_size = 1024};
}

size_t pool_size(lapwing_pool_config c) {
    return LAPWING_POOL_STORAGE_SIZE(c.scbs, c.immediate, c.buffers, c.buffer_size);
}

lapwing_pool *open_pool(lapwing_pool_config config) {
    lapwing_pool *pool;
    OK(lapwing_pool_init(allocate(pool_size(config)), pool_size(config), &config, &pool));
    return pool;
}

lapwing_domain_config domain_config(lapwing_channel_config channel) {
    const lapwing_channel_config **channels = allocate(sizeof *channels);
    channels[0] = memcpy(allocate(sizeof channel), &channel, sizeof channel);
    return (lapwing_domain_config){.size = sizeof(lapwing_domain_config),
                                   .channels = channels,
                                   .lanes = 1,
                                   .scbs = 8,
                                   .immediate = 64,
                                   .buffers = 3,
                                   .buffer_size = 1024,
                                   .regions = 2};
}

size_t domain_size(lapwing_domain_config c) {
    return LAPWING_DOMAIN_STORAGE_SIZE(c.lanes, c.scbs, c.immediate, c.buffers, c.buffer_size,
                                       c.regions);
}

lapwing_domain *open_domain(lapwing_domain_config config) {
    lapwing_domain *domain;
    OK(lapwing_domain_init(allocate(domain_size(config)), domain_size(config), &config, &domain));
    for (uint32_t lane = 0; lane < config.lanes; lane++) OK(lapwing_endpoint_create(domain, lane));
    return domain;
}

lapwing_detail domain_detail(lapwing_domain *domain) {
    lapwing_detail detail = {.size = sizeof detail};
    OK(lapwing_domain_detail(domain, &detail));
    return detail;
}

pair open_pair(void) {
    lapwing_channel_config a = side_a();
    pair both = {open_domain(domain_config(a)), open_domain(domain_config(side_b(a)))};
    settle(both);
    OK(lapwing_endpoint_status(both.a, 0));
    OK(lapwing_endpoint_status(both.b, 0));
    return both;
}

void settle(pair both) {
    for (int i = 0; i < 100; i++) {
        OK(lapwing_domain_poll(both.a, 0, NULL, NULL, NULL));
        OK(lapwing_domain_poll(both.b, 0, NULL, NULL, NULL));
    }
}

lapwing_completion completion(lapwing_domain *domain, lapwing_task task, lapwing_status status,
                              const char *file, int line) {
    lapwing_completion done = {.size = sizeof done};
    expect(LAPWING_OK, lapwing_domain_completion(domain, &done), "a completion", file, line);
    check(done.task == task, "the completion's task", file, line);
    expect(status, done.status, "the completion's status", file, line);
    return done;
}
