// Checks and echoes messages with a domain's handler. ../arm/two-cores describes the messages.

#include <stdbool.h>

#include "board.h"
#include "lapwing.h"

enum { SCBS = 8, IMMEDIATE = 128, BUFFERS = 3, MAX_LEN = 2048 };
enum { TAG_RESTART = 0xFFFF };

typedef struct {
    // The number of the next message.
    uint32_t number;
    bool must_restart;
    uint8_t message[MAX_LEN];
} echo;

static void check(lapwing_status status) {
    if (status != LAPWING_OK) board_fail("the domain failed");
}

static bool is_expected(const echo *self, uint32_t tag, size_t len) {
    uint32_t n = self->number;
    bool is_right = tag == n && len == (n % 64 == 63 ? 1000 + n % 1049 : n % 101);
    for (size_t i = 0; is_right && i < len; i++) is_right = self->message[i] == (n + i) % 251;
    return is_right;
}

static void handle(void *context, lapwing_domain *domain, const lapwing_event *event) {
    echo *self = context;
    // Each connection counts from 0. Its first fragment overwrites what the last one left.
    if (event->kind == LAPWING_EVENT_CONNECTED) self->number = 0;
    if (event->kind != LAPWING_EVENT_MESSAGE) return;
    if (event->tag == TAG_RESTART) {
        // A handler must return, so main restarts. No later message is taken until then.
        self->must_restart = true;
        check(lapwing_endpoint_pause(domain, event->lane));
        return;
    }
    // The length comes from the peer.
    if (event->total > MAX_LEN) board_fail("a message is too long");

    check(lapwing_domain_read(domain, 0, self->message + event->offset, event->len));
    if (event->offset + event->len < event->total) return;
    if (!is_expected(self, event->tag, event->total)) board_fail("a message is wrong");

    lapwing_status status =
        lapwing_endpoint_send(domain, event->lane, event->tag, self->message, event->total);
    if (status == LAPWING_ERR_WOULD_BLOCK) {
        // The last fragment comes again, and the others are still in the buffer.
        check(lapwing_domain_defer(domain));
        return;
    }
    // If the peer has gone, its echo is dropped. The endpoint connects to the next one by itself.
    if (status != LAPWING_ERR_RESET && status != LAPWING_ERR_CLOSED) check(status);
    self->number++;
}

int main(void) {
    static LAPWING_STORAGE(storage,
                           LAPWING_DOMAIN_STORAGE_SIZE(1, SCBS, IMMEDIATE, BUFFERS, MAX_LEN, 0));
    static echo state;

    lapwing_channel_config channel = board_init();
    lapwing_domain_config config = {
        .size = sizeof config,
        .channels = (const lapwing_channel_config *[]){&channel},
        .lanes = 1,
        .scbs = SCBS,
        .immediate = IMMEDIATE,
        .buffers = BUFFERS,
        .buffer_size = MAX_LEN,
    };
    lapwing_domain *domain;
    check(lapwing_domain_init(storage, sizeof storage, &config, &domain));
    check(lapwing_endpoint_create(domain, 0));
    for (;;) {
        // Time only matters to a domain if one side has a liveness timeout.
        check(lapwing_domain_poll(domain, 0, handle, &state, NULL));
        if (state.must_restart) board_restart();
        if (lapwing_domain_arm(domain) == LAPWING_OK) board_sleep();
    }
}
