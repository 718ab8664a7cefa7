// The doorbell, on message handling unit 0, and output by semihosting.

#include "board.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define MHU_SET_CORE0 REGISTER(0x50003004)
#define MHU_CLEAR_CORE1 REGISTER(0x50003018)
#define NVIC_ENABLE REGISTER(0xE000E100)
#define NVIC_UNPEND REGISTER(0xE000E280)

enum { MHU_IRQ = 6, RING = 2048 };
enum { SYS_WRITE0 = 0x04, SYS_EXIT = 0x18, RUN_TIME_ERROR = 0x20023 };

// The linker script defines these.
extern char shared_start[], shared_end[];

static void semihost(uint32_t operation, uintptr_t argument) {
    register uint32_t r0 __asm__("r0") = operation;
    register uintptr_t r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
}

static void print(const char *text) { semihost(SYS_WRITE0, (uintptr_t)text); }

static void ring_core0(void *context) {
    (void)context;
    // The message must be in memory before core 0 hears of it. Lapwing's fence leaves out devices.
    __asm__ volatile("dsb" : : : "memory");
    MHU_SET_CORE0 = 1;
}

lapwing_channel_config board_init(void) {
    print("core 1: started in C\n");
    // A pending interrupt ends `wfi` even so, and one that comes just before it is not missed.
    __asm__ volatile("cpsid i" : : : "memory");
    NVIC_ENABLE = 1 << MHU_IRQ;
    // Neither core has a data cache, so there is none to clean or invalidate.
    return (lapwing_channel_config){
        .size = sizeof(lapwing_channel_config),
        .memory = shared_start,
        .memory_size = (uintptr_t)shared_end - (uintptr_t)shared_start,
        .side = LAPWING_SIDE_B,
        .ring_a_to_b = RING,
        .ring_b_to_a = RING,
        .doorbell = ring_core0,
    };
}

void board_sleep(void) {
    __asm__ volatile("dsb; wfi" : : : "memory");
    // The bell is lowered before the caller looks at the channel, or a ring could be lost.
    MHU_CLEAR_CORE1 = 1;
    __asm__ volatile("dsb" : : : "memory");
    NVIC_UNPEND = 1 << MHU_IRQ;
}

void board_fail(const char *reason) {
    print("core 1: ");
    print(reason);
    print("\n");
    for (;;) semihost(SYS_EXIT, RUN_TIME_ERROR);
}
