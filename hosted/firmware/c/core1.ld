/* Core 1's part of the board's memory, and the part that it shares with core 0. */
MEMORY
{
  FLASH  (rx) : ORIGIN = 0x10100000, LENGTH = 1M
  RAM    (rw) : ORIGIN = 0x38100000, LENGTH = 1M
  SHARED (rw) : ORIGIN = 0x38200000, LENGTH = 8K
}

ENTRY(reset_handler)

/* No section lies here, so nothing loads or clears it while core 0 is using it. */
shared_start = ORIGIN(SHARED);
shared_end = ORIGIN(SHARED) + LENGTH(SHARED);
stack_top = ORIGIN(RAM) + LENGTH(RAM);

SECTIONS
{
  .text : { KEEP(*(.vectors)) *(.text .text.*) *(.rodata .rodata.*) } > FLASH

  .data : ALIGN(4) { data_start = .; *(.data .data.*) . = ALIGN(4); data_end = .; } > RAM AT > FLASH
  data_load = LOADADDR(.data);

  .bss (NOLOAD) : ALIGN(4) { bss_start = .; *(.bss .bss.*) . = ALIGN(4); bss_end = .; } > RAM

  /* Nothing unwinds. */
  /DISCARD/ : { *(.ARM.exidx .ARM.exidx.* .ARM.extab .ARM.extab.*) }
}
