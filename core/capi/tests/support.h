// What the tests share: their registry, their checks, and pairs of connected sides.
#ifndef SUPPORT_H
#define SUPPORT_H

#include <stdbool.h>
#include <string.h>

#include "lapwing.h"

// Defines a test, which main then runs.
#define TEST(name)                                                                                 \
    static void name(void);                                                                        \
    __attribute__((constructor)) static void add_##name(void) { add_test(#name, name); }           \
    static void name(void)

#define CHECK(condition) check(condition, #condition, __FILE__, __LINE__)
#define EXPECT(status, call) expect(status, call, #call, __FILE__, __LINE__)
#define OK(call) EXPECT(LAPWING_OK, call)
#define COUNT(array) (sizeof(array) / sizeof *(array))

void add_test(const char *name, void (*test)(void));
void check(bool holds, const char *text, const char *file, int line);
void expect(lapwing_status wanted, lapwing_status got, const char *text, const char *file,
            int line);

// Exactly `size` bytes of garbage, aligned to 128, which are freed after the test.
void *allocate(size_t size);
// The same, filled with bytes that follow from `seed`.
uint8_t *pattern(unsigned seed, size_t size);
// A callback that counts in the `int` that is its context.
void count_call(void *context);

enum { RING = 512, FRAME = RING / 2 - 8 };

// Side A of a new channel with two rings of RING bytes, and the other side of a channel.
lapwing_channel_config side_a(void);
lapwing_channel_config side_b(lapwing_channel_config a);

lapwing_channel *open_channel(lapwing_channel_config config);
void connect_channels(lapwing_channel *a, lapwing_channel *b);
lapwing_detail channel_detail(lapwing_channel *channel);

// 4 SCBs of 64 bytes, and a buffer of 1,024.
lapwing_pool_config pool_config(void);
size_t pool_size(lapwing_pool_config config);
lapwing_pool *open_pool(lapwing_pool_config config);

// One lane, 8 SCBs of 64 bytes, 3 buffers of 1,024, and 2 regions.
lapwing_domain_config domain_config(lapwing_channel_config channel);
size_t domain_size(lapwing_domain_config config);
// It has an endpoint on each lane.
lapwing_domain *open_domain(lapwing_domain_config config);
lapwing_detail domain_detail(lapwing_domain *domain);

// Two connected domains, whose endpoints are paused.
typedef struct {
    lapwing_domain *a, *b;
} pair;
pair open_pair(void);
// Polls both, without handlers, until neither can have work left.
void settle(pair both);
// Takes a completion, which must be this one.
#define COMPLETION(domain, task, status) completion(domain, task, status, __FILE__, __LINE__)
lapwing_completion completion(lapwing_domain *domain, lapwing_task task, lapwing_status status,
                              const char *file, int line);

#endif
