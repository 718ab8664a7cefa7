// The pool.

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>

#include "support.h"

static bool has_free(lapwing_pool *pool, size_t scbs, size_t buffers) {
    size_t free_scbs, free_buffers;
    OK(lapwing_pool_available(pool, &free_scbs, &free_buffers));
    return free_scbs == scbs && free_buffers == buffers;
}

TEST(scbs_and_buffers_run_out_and_come_back) {
    lapwing_pool *pool = open_pool(pool_config());
    lapwing_scb scbs[4], extra;
    EXPECT(LAPWING_ERR_TOO_BIG, lapwing_pool_alloc(pool, 1025, &extra));
    OK(lapwing_pool_alloc(pool, 65, &scbs[0]));
    CHECK(has_free(pool, 3, 0));
    EXPECT(LAPWING_ERR_WOULD_BLOCK, lapwing_pool_alloc(pool, 65, &extra));
    for (int i = 1; i < 4; i++) OK(lapwing_pool_alloc(pool, 64, &scbs[i]));
    EXPECT(LAPWING_ERR_WOULD_BLOCK, lapwing_pool_alloc(pool, 0, &extra));
    for (int i = 0; i < 4; i++) {
        EXPECT(LAPWING_ERR_IN_USE, lapwing_pool_close(pool));
        OK(lapwing_pool_release(pool, scbs[i]));
        CHECK(has_free(pool, i + 1, 1));
    }
    OK(lapwing_pool_close(pool));
}

TEST(a_second_release_is_refused_even_after_reuse) {
    lapwing_pool_config config = pool_config();
    config.scbs = 1;
    lapwing_pool *pool = open_pool(config);
    lapwing_scb first, scb;
    size_t len;
    void *data;
    EXPECT(LAPWING_ERR_STALE, lapwing_pool_release(pool, 0));
    EXPECT(LAPWING_ERR_STALE, lapwing_pool_payload(pool, 0, &data, &len));
    EXPECT(LAPWING_ERR_STALE, lapwing_pool_release(pool, UINT32_MAX));
    OK(lapwing_pool_alloc(pool, 1, &first));
    OK(lapwing_pool_release(pool, first));
    EXPECT(LAPWING_ERR_STALE, lapwing_pool_release(pool, first));
    for (int reuses = 1; reuses < 65535; reuses++) {
        OK(lapwing_pool_alloc(pool, 1, &scb));
        EXPECT(LAPWING_ERR_STALE, lapwing_pool_release(pool, first));
        EXPECT(LAPWING_ERR_STALE, lapwing_pool_payload(pool, first, &data, &len));
        OK(lapwing_pool_release(pool, scb));
    }
    OK(lapwing_pool_alloc(pool, 1, &scb));
    CHECK(scb == first);
}

TEST(a_release_wakes_an_armed_owner_once) {
    int wakes = 0;
    lapwing_pool_config config = pool_config();
    config.context = &wakes;
    config.wake = count_call;
    lapwing_pool *pool = open_pool(config);
    lapwing_scb large, small;
    EXPECT(LAPWING_ERR_TOO_BIG, lapwing_pool_arm(pool, 1025));
    OK(lapwing_pool_alloc(pool, 1024, &large));
    OK(lapwing_pool_alloc(pool, 1, &small));
    EXPECT(LAPWING_READY, lapwing_pool_arm(pool, 1));
    OK(lapwing_pool_arm(pool, 1024));
    CHECK(wakes == 0);
    OK(lapwing_pool_release(pool, large));
    OK(lapwing_pool_release(pool, small));
    CHECK(wakes == 1);
    EXPECT(LAPWING_READY, lapwing_pool_arm(pool, 1024));
}

static void close_too_soon(void *pool) {
    CHECK(has_free(*(lapwing_pool **)pool, 4, 1));
    EXPECT(LAPWING_ERR_IN_USE, lapwing_pool_close(*(lapwing_pool **)pool));
}

TEST(a_pool_stays_open_until_the_release_that_wakes_it_has_finished) {
    lapwing_pool *pool;
    lapwing_pool_config config = pool_config();
    config.context = &pool;
    config.wake = close_too_soon;
    pool = open_pool(config);
    lapwing_scb scb;
    OK(lapwing_pool_alloc(pool, 1024, &scb));
    OK(lapwing_pool_arm(pool, 1024));
    OK(lapwing_pool_release(pool, scb));
    OK(lapwing_pool_close(pool));
}

enum { ROUNDS = 20000 };

typedef struct {
    lapwing_pool *pool;
    _Atomic lapwing_scb scbs[ROUNDS];
    atomic_int released;
} race;

static void *release_all(void *context) {
    race *it = context;
    for (int i = 0; i < ROUNDS; i++) {
        while (it->scbs[i] == 0) sched_yield();
        lapwing_status status = lapwing_pool_release(it->pool, it->scbs[i]);
        CHECK(status == LAPWING_OK || status == LAPWING_ERR_STALE);
        it->released += status == LAPWING_OK;
    }
    return NULL;
}

static void post(void *semaphore) { sem_post(semaphore); }

TEST(of_two_threads_that_release_one_scb_one_succeeds) {
    static race it;
    sem_t woken;
    CHECK(sem_init(&woken, 0, 0) == 0);
    lapwing_pool_config config = pool_config();
    config.context = &woken;
    config.wake = post;
    it.pool = open_pool(config);
    pthread_t threads[2];
    for (int i = 0; i < 2; i++) CHECK(pthread_create(&threads[i], NULL, release_all, &it) == 0);
    for (int i = 0; i < ROUNDS; i++) {
        lapwing_scb scb;
        while (lapwing_pool_arm(it.pool, 8) == LAPWING_OK) sem_wait(&woken);
        OK(lapwing_pool_alloc(it.pool, 8, &scb));
        it.scbs[i] = scb;
    }
    for (int i = 0; i < 2; i++) CHECK(pthread_join(threads[i], NULL) == 0);
    CHECK(it.released == ROUNDS && has_free(it.pool, 4, 1));
}
