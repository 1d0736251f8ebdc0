"""What glibc's allocator does with freed memory."""

import ctypes

TRIM_THRESHOLD, MMAP_THRESHOLD, MMAP_MAX = -1, -3, -4  # mallopt's parameters
MEGABYTE = 1 << 20


def reuse_freed_memory() -> None:
    """Have the C allocator keep freed memory for reuse.

    Or each image's buffers are asked of the kernel anew, which costs a tenth of its time.
    """
    libc = ctypes.CDLL(None)
    libc.mallopt(MMAP_THRESHOLD, 32 * MEGABYTE)
    libc.mallopt(TRIM_THRESHOLD, 64 * MEGABYTE)


def keep_freed_memory() -> None:
    """Have the C allocator keep a training step's buffers, however large, for the next step."""
    libc = ctypes.CDLL(None)
    libc.mallopt(MMAP_MAX, 0)
    libc.mallopt(TRIM_THRESHOLD, 2000 * MEGABYTE)


def return_freed_memory() -> None:
    ctypes.CDLL(None).malloc_trim(0)
