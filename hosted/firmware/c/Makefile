# Builds C images for core 1 of QEMU's mps2-an521, to run beside `core0` of ../arm/two-cores:
#
#     (cd ../../../core/capi &&
#         cargo build --profile small --no-default-features --target thumbv8m.main-none-eabi)
#     make
#     qemu-system-arm -M mps2-an521 -nographic -semihosting -kernel core0 -device loader,file=IMAGE

TARGET  := thumbv8m.main-none-eabi
CAPI    := ../../../core/capi
LIBRARY := $(CAPI)/target/$(TARGET)/small/liblapwing_capi.a
OUT     := ../target/$(TARGET)/release

CC      := arm-none-eabi-gcc
CFLAGS  := -mcpu=cortex-m33 -mthumb -mfloat-abi=soft -std=c11 -Os -g -ffreestanding \
           -ffunction-sections -fdata-sections -Wall -Wextra -Werror -I$(CAPI)/include
# There is no C library. Lapwing's archive has memcpy, memset and the compiler's helpers.
LDFLAGS := -nostdlib -T core1.ld -Wl,--gc-sections,--fatal-warnings,-z,noexecstack

all: $(OUT)/c-domain $(OUT)/c-channel

$(OUT)/c-%: %.c board.c startup.c board.h core1.ld Makefile $(CAPI)/include/lapwing.h $(LIBRARY)
	mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $(filter %.c,$^) $(LIBRARY) -o $@

.PHONY: all
