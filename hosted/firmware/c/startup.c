// The vector table, and what runs before main.

#include <stdint.h>

#include "board.h"

// The linker script defines these.
extern uint32_t stack_top[], data_load[], data_start[], data_end[], bss_start[], bss_end[];

int main(void);

_Noreturn void reset_handler(void) {
    for (uint32_t *from = data_load, *to = data_start; to != data_end;) *to++ = *from++;
    for (uint32_t *to = bss_start; to != bss_end;) *to++ = 0;
    main();
    board_fail("main returned");
}

static void fault_handler(void) { board_fail("fault"); }

// It ends at the hard fault, as no other exception is ever taken.
__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*handlers[3])(void);
} vectors = {stack_top, {reset_handler, fault_handler, fault_handler}};

void board_restart(void) {
    __asm__ volatile("msr msp, %0\n bx %1" : : "r"(stack_top), "r"(reset_handler) : "memory");
    __builtin_unreachable();
}
