// Two threads stand for two cores. The client sends numbers, and the server answers each with its
// square. Each sleeps on a semaphore, which is the other's doorbell.
//
//     cargo build --release
//     cc -Iinclude examples/threads.c target/release/liblapwing_capi.a -pthread -o threads

#include <inttypes.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include "lapwing.h"

enum { REQUESTS = 100000, RING = 1024, SCBS = 8, IMMEDIATE = 64 };
enum { TAG_NUMBER, TAG_SQUARE };

typedef struct {
    LAPWING_STORAGE(storage, LAPWING_DOMAIN_STORAGE_SIZE(1, SCBS, IMMEDIATE, 0, 0, 0));
    lapwing_domain *domain;
    sem_t doorbell;
} core;

static _Alignas(128) char shared[LAPWING_CHANNEL_MEMORY_SIZE(RING, RING, 0)];
static core client, server;

static void check(lapwing_status status) {
    if (status < 0) {
        fprintf(stderr, "error: %s\n", lapwing_status_text(status));
        exit(1);
    }
}

// Whether a call went through, or must be made again after a poll.
static bool accepted(lapwing_status status) {
    if (status == LAPWING_ERR_WOULD_BLOCK) return false;
    check(status);
    return true;
}

static void ring(void *peer) { sem_post(&((core *)peer)->doorbell); }

static void start(core *self, uint32_t side, core *peer) {
    lapwing_channel_config channel = {
        .size = sizeof channel,
        .memory = shared,
        .memory_size = sizeof shared,
        .side = side,
        .context = peer,
        .doorbell = ring,
    };
    lapwing_domain_config config = {
        .size = sizeof config,
        .channels = (const lapwing_channel_config *[]){&channel},
        .lanes = 1,
        .scbs = SCBS,
        .immediate = IMMEDIATE,
    };
    check(lapwing_domain_init(self->storage, sizeof self->storage, &config, &self->domain));
    check(lapwing_endpoint_create(self->domain, 0));
}

static void sleep_if_idle(core *self) {
    if (lapwing_domain_arm(self->domain) == LAPWING_OK) sem_wait(&self->doorbell);
}

static void answer(void *is_over, lapwing_domain *domain, const lapwing_event *event) {
    if (event->kind == LAPWING_EVENT_DISCONNECTED) {
        *(bool *)is_over = true;
    } else if (event->kind == LAPWING_EVENT_MESSAGE) {
        uint64_t number;
        check(lapwing_domain_read(domain, 0, &number, sizeof number));
        number *= number;
        if (!accepted(lapwing_endpoint_send(domain, 0, TAG_SQUARE, &number, sizeof number))) {
            // The request comes again, and holds back those behind it.
            check(lapwing_domain_defer(domain));
        }
    }
}

// The server takes messages in a handler, until the client closes.
static void *serve(void *unused) {
    start(&server, LAPWING_SIDE_B, &client);
    for (bool is_over = false;; sleep_if_idle(&server)) {
        check(lapwing_domain_poll(server.domain, 0, answer, &is_over, NULL));
        if (is_over) break;
    }
    check(lapwing_domain_close(server.domain));
    return unused;
}

// The client has no handler, and asks for messages instead. Returns how many answers were right.
static uint64_t ask(void) {
    uint64_t sent = 0, answered = 0, right = 0, square;
    start(&client, LAPWING_SIDE_A, &server);
    for (lapwing_domain *domain = client.domain;; sleep_if_idle(&client)) {
        check(lapwing_domain_poll(domain, 0, NULL, NULL, NULL));
        while (sent < REQUESTS &&
               accepted(lapwing_endpoint_send(domain, 0, TAG_NUMBER, &sent, sizeof sent))) {
            sent++;
        }
        uint32_t tag;
        size_t len;
        while (accepted(lapwing_endpoint_recv(domain, 0, &square, sizeof square, &tag, &len))) {
            right += tag == TAG_SQUARE && len == sizeof square && square == answered * answered;
            answered++;
        }
        if (answered == REQUESTS) break;
    }
    check(lapwing_domain_close(client.domain));
    return right;
}

int main(void) {
    pthread_t thread;
    if (sem_init(&client.doorbell, 0, 0) || sem_init(&server.doorbell, 0, 0) ||
        pthread_create(&thread, NULL, serve, NULL)) {
        return 1;
    }
    uint64_t right = ask();
    pthread_join(thread, NULL);
    printf("%" PRIu64 " of %d answers were right\n", right, REQUESTS);
    return right != REQUESTS;
}
