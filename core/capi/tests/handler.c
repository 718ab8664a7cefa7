// A domain's events, and what its handler can do.

#include <pthread.h>

#include "support.h"

typedef struct {
    lapwing_event events[16];
    size_t count;
    uint8_t message[1024];
    int deferrals;
} journal;

// Notes each event, and joins fragments.
static void note(void *context, lapwing_domain *domain, const lapwing_event *event) {
    journal *it = context;
    CHECK(event->size == sizeof *event && it->count < COUNT(it->events));
    it->events[it->count++] = *event;
    EXPECT(LAPWING_ERR_BUSY, lapwing_domain_poll(domain, 0, NULL, NULL, NULL));
    EXPECT(LAPWING_ERR_BUSY, lapwing_domain_close(domain));
    if (event->kind != LAPWING_EVENT_MESSAGE) {
        EXPECT(LAPWING_ERR_STALE, lapwing_domain_defer(domain));
    } else if (it->deferrals-- > 0) {
        OK(lapwing_domain_defer(domain));
    } else {
        uint8_t *to = it->message + event->offset;
        EXPECT(LAPWING_ERR_OUT_OF_RANGE, lapwing_domain_read(domain, 1, to, event->len));
        OK(lapwing_domain_read(domain, 0, to, 1));
        OK(lapwing_domain_read(domain, 1, to + 1, event->len - 1));
    }
}

// Polls both, and returns what the handler of `b` saw.
static journal watch(pair both, int deferrals) {
    journal it = {.deferrals = deferrals};
    for (int i = 0; i < 50; i++) {
        OK(lapwing_domain_poll(both.a, 0, NULL, NULL, NULL));
        OK(lapwing_domain_poll(both.b, 0, note, &it, NULL));
    }
    return it;
}

TEST(the_handler_gets_each_fragment_until_it_takes_it) {
    pair both = open_pair();
    uint8_t *message = pattern(1, 600);
    OK(lapwing_endpoint_send(both.a, 0, 0xFFFF, message, 600));
    CHECK(watch(both, 0).count == 0);
    OK(lapwing_endpoint_resume(both.b, 0));
    journal it = watch(both, 2);
    CHECK(it.count == 2 + 3 && memcmp(it.message, message, 600) == 0);
    CHECK(it.events[2].offset == 0 && it.events[4].offset + it.events[4].len == 600);
    for (size_t i = 0; i < it.count; i++) {
        CHECK(it.events[i].tag == 0xFFFF && it.events[i].total == 600);
    }
    EXPECT(LAPWING_ERR_STALE, lapwing_domain_read(both.b, 0, message, 1));
    EXPECT(LAPWING_ERR_STALE, lapwing_domain_defer(both.b));

    OK(lapwing_endpoint_pause(both.b, 0));
    OK(lapwing_endpoint_send(both.a, 0, 0, message, 1));
    CHECK(watch(both, 0).count == 0);
    OK(lapwing_domain_close(both.b));
}

TEST(the_handler_hears_of_a_restart_on_its_lane) {
    lapwing_channel_config idle = side_a(), used = side_a(), other = side_b(used);
    lapwing_domain_config config = domain_config(idle);
    config.channels = (const lapwing_channel_config *[]){&idle, &used};
    config.lanes = 2;
    pair both = {open_domain(domain_config(other)), open_domain(config)};
    journal it = watch(both, 0);
    CHECK(it.count == 1 && it.events[0].kind == LAPWING_EVENT_CONNECTED && it.events[0].lane == 1);

    uint32_t tag;
    size_t len;
    OK(lapwing_endpoint_try_send(both.b, 1, 0, NULL, 0));
    OK(lapwing_endpoint_try_send(both.b, 1, 0, NULL, 0));
    OK(lapwing_endpoint_recv(both.a, 0, NULL, 0, &tag, &len));
    watch(both, 0);
    both.a = open_domain(domain_config(other));
    it = watch(both, 0);
    lapwing_event end = it.events[0];
    CHECK(it.count == 2 && end.kind == LAPWING_EVENT_DISCONNECTED && end.lane == 1);
    CHECK(end.status == LAPWING_ERR_RESET && end.confirmed == 1);
    CHECK(domain_detail(both.b).cause == LAPWING_CAUSE_PEER);

    OK(lapwing_endpoint_flush(both.b, 1, NULL));
    watch(both, 0);
    CHECK(COMPLETION(both.b, LAPWING_TASK_FLUSH, LAPWING_OK).lane == 1);
}

static void destroy(void *context, lapwing_domain *domain, const lapwing_event *event) {
    char byte;
    OK(lapwing_endpoint_destroy(domain, event->lane));
    EXPECT(LAPWING_ERR_STALE, lapwing_domain_read(domain, 0, &byte, 1));
    count_call(context);
}

TEST(the_handler_may_destroy_its_endpoint) {
    pair both = open_pair();
    int calls = 0;
    for (int i = 0; i < 2; i++) OK(lapwing_endpoint_send(both.a, 0, 0, "x", 1));
    OK(lapwing_endpoint_resume(both.b, 0));
    OK(lapwing_domain_poll(both.b, 0, destroy, &calls, NULL));
    CHECK(calls == 1);
}

TEST(the_quota_bounds_a_poll) {
    lapwing_channel_config channel = side_a();
    lapwing_domain_config config = domain_config(side_b(channel));
    config.quota = 2;
    pair both = {open_domain(domain_config(channel)), open_domain(config)};
    journal it = watch(both, 0);
    for (int i = 0; i < 3; i++) OK(lapwing_endpoint_send(both.a, 0, 0, "x", 1));
    it.count = 0;
    OK(lapwing_domain_poll(both.b, 0, note, &it, NULL));
    CHECK(it.count == 2);
}

static void *intrude(void *domain) {
    EXPECT(LAPWING_ERR_BUSY, lapwing_endpoint_try_send(domain, 0, 0, "y", 1));
    EXPECT(LAPWING_ERR_BUSY, lapwing_domain_defer(domain));
    return NULL;
}

typedef struct {
    lapwing_domain *polled, *given;
} handles;

static void read_beside_intruders(void *context, lapwing_domain *domain,
                                  const lapwing_event *event) {
    handles *it = context;
    it->given = domain;
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, intrude, it->polled) == 0);
    CHECK(pthread_join(thread, NULL) == 0);
    intrude(it->polled);
    char byte;
    OK(lapwing_domain_read(domain, 0, &byte, event->len));
    CHECK(byte == 'x' && domain_detail(domain).len == FRAME);
    EXPECT(LAPWING_ERR_TOO_BIG, lapwing_endpoint_send(domain, 0, 0, allocate(1025), 1025));
}

TEST(the_handler_has_a_handle_of_its_own_and_shares_the_detail) {
    pair both = open_pair();
    handles it = {both.b, NULL};
    EXPECT(LAPWING_ERR_TOO_BIG, lapwing_endpoint_try_send(both.b, 0, 0, allocate(RING), RING));
    OK(lapwing_endpoint_send(both.a, 0, 0, "x", 1));
    OK(lapwing_endpoint_resume(both.b, 0));
    OK(lapwing_domain_poll(both.b, 0, read_beside_intruders, &it, NULL));
    EXPECT(LAPWING_ERR_HANDLE, lapwing_endpoint_status(it.given, 0));
    CHECK(domain_detail(both.b).len == 1024);
}
