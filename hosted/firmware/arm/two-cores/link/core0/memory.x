INCLUDE board.x

REGION_ALIAS("FLASH", FLASH0);
REGION_ALIAS("RAM", RAM0);

SECTIONS
{
  /* Apart from .bss, so that no reset handler clears it under the other core. */
  .shared (NOLOAD) : { . += LENGTH(SHARED); } > SHARED
}
