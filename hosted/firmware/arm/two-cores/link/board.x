/* The memory of both images. The board starts core 0 from a vector table at FLASH0. */
MEMORY
{
  FLASH0 : ORIGIN = 0x10000000, LENGTH = 1M
  FLASH1 : ORIGIN = 0x10100000, LENGTH = 1M
  RAM0   : ORIGIN = 0x38000000, LENGTH = 1M
  RAM1   : ORIGIN = 0x38100000, LENGTH = 1M
  SHARED : ORIGIN = 0x38200000, LENGTH = 8K
}

__core1_vectors = ORIGIN(FLASH1);

/* No section lies here. A loader may zero even a NOLOAD one, while the other core is using it. */
__shared_start = ORIGIN(SHARED);
__shared_end = ORIGIN(SHARED) + LENGTH(SHARED);
