INCLUDE board.x

REGION_ALIAS("FLASH", FLASH1);
REGION_ALIAS("RAM", RAM1);

/* Only core 0's image has a section in SHARED. An ELF loader zeroes even a NOLOAD one, and QEMU's
   refuses two that overlap. */
