/* QEMU's virt board. Offset 0 of the RAM file is the address 0x80000000. */
MEMORY
{
  RAM   : ORIGIN = 0x80000000, LENGTH = 1M
  BOARD : ORIGIN = 0x80100000, LENGTH = 16K + 1M
}

REGION_ALIAS("REGION_TEXT", RAM);
REGION_ALIAS("REGION_RODATA", RAM);
REGION_ALIAS("REGION_DATA", RAM);
REGION_ALIAS("REGION_BSS", RAM);
REGION_ALIAS("REGION_HEAP", RAM);
REGION_ALIAS("REGION_STACK", RAM);

/* The fake NIC's board up to the end of node 0, as docs/formats.md lays it out. The device is here
   first, so it has no section: a loader may zero even a NOLOAD one. */
_board_header = ORIGIN(BOARD);
_registers_start = _board_header + 4K;
_registers_end = _registers_start + 8K;
_dma_start = _registers_end + 4K; /* After the IOMMU, which the device sets up. */
_dma_end = ORIGIN(BOARD) + LENGTH(BOARD);
