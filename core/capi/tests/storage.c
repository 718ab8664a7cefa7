// The size macros give what init asks for, and that is enough. Each storage ends where its
// allocation does, so that AddressSanitizer sees any use beyond it.

#include "support.h"

// Below `limit`, and the same in every run.
static uint32_t pick(uint32_t limit) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (state >> 33) % limit;
}

// Storage at any alignment that is allowed.
static void *storage_of(size_t size) {
    size_t skip = pick(16) * LAPWING_STORAGE_ALIGN;
    return (char *)allocate(skip + size) + skip;
}

static lapwing_channel_config any_channel(void) {
    lapwing_channel_config config = {.size = sizeof config, .side = LAPWING_SIDE_A + pick(2)};
    config.line = 8 << pick(5);
    config.ring_a_to_b = config.line * (4 + pick(8));
    config.ring_b_to_a = config.line * (4 + pick(8));
    config.memory_size =
        LAPWING_CHANNEL_MEMORY_SIZE(config.ring_a_to_b, config.ring_b_to_a, config.line);
    config.memory = allocate(config.memory_size);
    return config;
}

TEST(the_channel_macros_are_exact) {
    for (int round = 0; round < 200; round++) {
        lapwing_channel_config config = any_channel();
        size_t size = LAPWING_CHANNEL_STORAGE_SIZE;
        void *storage = storage_of(size);
        lapwing_channel *channel;
        EXPECT(LAPWING_ERR_NO_SPACE, lapwing_channel_init(storage, size - 1, &config, &channel));
        OK(lapwing_channel_init(storage, size, &config, &channel));
        OK(lapwing_channel_close(channel));
        config.memory_size--;
        EXPECT(LAPWING_ERR_NO_SPACE, lapwing_channel_init(storage, size, &config, &channel));
    }
}

TEST(the_pool_macro_is_exact) {
    for (int round = 0; round < 1000; round++) {
        lapwing_pool_config config = {.size = sizeof config};
        config.scbs = round == 0 ? 65535 : 1 + pick(round % 2 ? 4 : 100);
        config.immediate = pick(3) * pick(100);
        config.buffers = round == 0 ? 1 : pick(config.scbs + 1);
        config.buffer_size = config.immediate + 64 + pick(500);
        size_t size = pool_size(config), len;
        char *storage = storage_of(size);
        lapwing_pool *pool;
        EXPECT(LAPWING_ERR_NO_SPACE, lapwing_pool_init(storage, size - 1, &config, &pool));
        OK(lapwing_pool_init(storage, size, &config, &pool));

        // Filling every payload must leave the bookkeeping whole.
        lapwing_scb *scbs = allocate(config.scbs * sizeof *scbs);
        for (uint32_t i = 0; i < config.scbs; i++) {
            void *data;
            size_t wanted = i < config.buffers ? config.buffer_size : config.immediate;
            OK(lapwing_pool_alloc(pool, wanted, &scbs[i]));
            OK(lapwing_pool_payload(pool, scbs[i], &data, &len));
            CHECK(len == wanted && (len == 0 || (uintptr_t)data % 64 == 0));
            memset(data, 0xFF, len);
        }
        for (uint32_t i = 0; i < config.scbs; i++) OK(lapwing_pool_release(pool, scbs[i]));
        OK(lapwing_pool_close(pool));
    }
}

TEST(the_domain_macro_is_exact) {
    for (int round = 0; round < 500; round++) {
        lapwing_channel_config channels[20];
        const lapwing_channel_config *pointers[COUNT(channels)];
        lapwing_domain_config config = {.size = sizeof config, .channels = pointers};
        config.lanes = 1 + pick(round % 2 ? 2 : COUNT(channels));
        config.scbs = 2 * config.lanes + 1 + pick(3) * pick(100);
        config.immediate = pick(3) * pick(100);
        config.buffers = pick(config.scbs + 1);
        config.buffer_size = pick(500);
        config.regions = pick(3) * pick(100);
        for (uint32_t lane = 0; lane < config.lanes; lane++) {
            channels[lane] = any_channel();
            pointers[lane] = &channels[lane];
        }
        size_t size = domain_size(config);
        void *storage = storage_of(size);
        lapwing_domain *domain;
        EXPECT(LAPWING_ERR_NO_SPACE, lapwing_domain_init(storage, size - 1, &config, &domain));
        OK(lapwing_domain_init(storage, size, &config, &domain));

        lapwing_key key;
        for (uint32_t i = 0; i < config.regions; i++) {
            OK(lapwing_domain_register(domain, NULL, 0, 0, &key));
        }
        EXPECT(LAPWING_ERR_EXHAUSTED, lapwing_domain_register(domain, NULL, 0, 0, &key));
        for (uint32_t lane = 0; lane < config.lanes; lane++) {
            OK(lapwing_endpoint_create(domain, lane));
            OK(lapwing_endpoint_send(domain, lane, 0, NULL, 0));
            // The message has no peer to go to.
            OK(lapwing_endpoint_reset(domain, lane, &(uint64_t){0}));
        }
        OK(lapwing_domain_close(domain));
    }
}

TEST(the_memory_macro_is_exact_for_rings_of_0) {
    for (uint32_t line = 0; line <= 128; line = line == 0 ? 8 : 2 * line) {
        lapwing_channel_config config = {.size = sizeof config, .side = LAPWING_SIDE_A};
        config.line = line;
        config.memory_size = LAPWING_CHANNEL_MEMORY_SIZE(0, 0, line);
        config.memory = allocate(config.memory_size);
        lapwing_channel *channel = open_channel(config);
        config.memory_size--;
        size_t size = LAPWING_CHANNEL_STORAGE_SIZE;
        EXPECT(LAPWING_ERR_NO_SPACE, lapwing_channel_init(allocate(size), size, &config, &channel));
    }
}

// Packing takes away the alignment of the type, as i386 does in part.
struct __attribute__((packed)) packed {
    char before;
    LAPWING_STORAGE(storage, 8);
};
_Static_assert(offsetof(struct packed, storage) == LAPWING_STORAGE_ALIGN, "storage is aligned");
