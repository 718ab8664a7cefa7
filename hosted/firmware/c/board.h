// All that the images need from core 1 of an MPS2 AN521. A port to another chip replaces this.
#ifndef BOARD_H
#define BOARD_H

#include "lapwing.h"

// Prepares the doorbell, and returns this core's side of the channel.
lapwing_channel_config board_init(void);

// Sleeps until core 0 rings, unless it has since the last time.
void board_sleep(void);

// Begins again at the reset handler, as after a crash. A reset request would reset both cores.
_Noreturn void board_restart(void);

// Prints the reason, and stops QEMU with a failure.
_Noreturn void board_fail(const char *reason);

#endif
