// Echoes with the channel alone. Core 0 has a domain, so the messages here are that one's frames,
// which docs/formats.md describes. Sent back unchanged, they make the same messages again.

#include "board.h"
#include "lapwing.h"

// The upper half of a tag is the kind of frame, and is 0 for a whole message.
enum { TAG_RESTART = 0xFFFF, KIND_SIGN_OF_LIFE = 3, MAX_FRAME = 1024 };

// Waits for a frame, and sends it back.
static lapwing_status echo(lapwing_channel *channel) {
    static uint8_t frame[MAX_FRAME];
    uint32_t tag;
    size_t len;
    lapwing_status status;
    for (;;) {
        status = lapwing_channel_recv(channel, frame, sizeof frame, &tag, &len);
        if (status != LAPWING_ERR_WOULD_BLOCK && status != LAPWING_ERR_NOT_CONNECTED) break;
        if (lapwing_channel_arm_recv(channel) == LAPWING_OK) board_sleep();
    }
    if (status != LAPWING_OK || tag >> 16 == KIND_SIGN_OF_LIFE) return status;
    if (tag == TAG_RESTART) board_restart();

    while ((status = lapwing_channel_send(channel, tag, frame, len)) == LAPWING_ERR_WOULD_BLOCK) {
        if (lapwing_channel_arm_send(channel, len) == LAPWING_OK) board_sleep();
    }
    return status;
}

int main(void) {
    static LAPWING_STORAGE(storage, LAPWING_CHANNEL_STORAGE_SIZE);

    lapwing_channel_config config = board_init();
    lapwing_channel *channel;
    if (lapwing_channel_init(storage, sizeof storage, &config, &channel) != LAPWING_OK) {
        board_fail("the channel did not start");
    }
    for (uint64_t confirmed;;) {
        switch (echo(channel)) {
        case LAPWING_OK:
        case LAPWING_ERR_RESET:
            // A frame that was not sent belongs to the old connection, and is dropped with it.
            break;
        case LAPWING_ERR_CLOSED:
            // A closed channel never lets its caller sleep. One that waits for a new peer does.
            lapwing_channel_reset(channel, &confirmed);
            break;
        default:
            board_fail("the channel failed");
        }
    }
}
