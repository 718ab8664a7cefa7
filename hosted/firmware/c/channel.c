// Echoes with the channel alone. Core 0 has a domain, whose frames make the same messages when
// each goes back unchanged, so this need not understand them.

#include <stdbool.h>

#include "board.h"
#include "lapwing.h"

// A message of one frame has its own tag on the channel.
enum { TAG_RESTART = 0xFFFF, MAX_FRAME = 1024 };

// Whether a call must be made again later.
static bool must_wait(lapwing_status status) {
    if (status == LAPWING_ERR_WOULD_BLOCK || status == LAPWING_ERR_NOT_CONNECTED) return true;
    if (status != LAPWING_OK) board_fail("the channel failed");
    return false;
}

int main(void) {
    static LAPWING_STORAGE(storage, LAPWING_CHANNEL_STORAGE_SIZE);
    static uint8_t frame[MAX_FRAME];

    lapwing_channel_config config = board_init();
    lapwing_channel *channel;
    if (lapwing_channel_init(storage, sizeof storage, &config, &channel) != LAPWING_OK) {
        board_fail("the channel did not start");
    }
    for (;;) {
        uint32_t tag;
        size_t len;
        while (must_wait(lapwing_channel_recv(channel, frame, sizeof frame, &tag, &len))) {
            if (lapwing_channel_arm_recv(channel) == LAPWING_OK) board_sleep();
        }
        if (tag == TAG_RESTART) board_restart();
        while (must_wait(lapwing_channel_send(channel, tag, frame, len))) {
            if (lapwing_channel_arm_send(channel, len) == LAPWING_OK) board_sleep();
        }
    }
}
