/* QEMU's virt board. Offset 0 of the RAM file is the address 0x80000000. */
MEMORY
{
  RAM    : ORIGIN = 0x80000000, LENGTH = 1M
  SHARED : ORIGIN = 0x80100000, LENGTH = 68K
}

REGION_ALIAS("REGION_TEXT", RAM);
REGION_ALIAS("REGION_RODATA", RAM);
REGION_ALIAS("REGION_DATA", RAM);
REGION_ALIAS("REGION_BSS", RAM);
REGION_ALIAS("REGION_HEAP", RAM);
REGION_ALIAS("REGION_STACK", RAM);

/* The host may be here first, and a channel finds its last id here. So it has no section: a loader
   may zero even a NOLOAD one. */
_inbox_start = ORIGIN(SHARED);
_inbox_end = _inbox_start + 64K;
_outbox_start = _inbox_end;
_outbox_end = ORIGIN(SHARED) + LENGTH(SHARED);
