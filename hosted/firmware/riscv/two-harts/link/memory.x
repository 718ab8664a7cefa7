/* Without a BIOS, every hart starts at the beginning of RAM. */
MEMORY
{
  RAM    : ORIGIN = 0x80000000, LENGTH = 1M
  SHARED : ORIGIN = 0x80100000, LENGTH = 2K
}

REGION_ALIAS("REGION_TEXT", RAM);
REGION_ALIAS("REGION_RODATA", RAM);
REGION_ALIAS("REGION_DATA", RAM);
REGION_ALIAS("REGION_BSS", RAM);
REGION_ALIAS("REGION_HEAP", RAM);
REGION_ALIAS("REGION_STACK", RAM);

_max_hart_id = 1;
_hart_stack_size = 16K;

/* A channel starts on whatever this holds. It has no section, so nothing loads or clears it. */
__shared_start = ORIGIN(SHARED);
__shared_end = ORIGIN(SHARED) + LENGTH(SHARED);
