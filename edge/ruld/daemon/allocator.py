"""Tells glibc's allocator how the daemon uses memory. Under another C library it does nothing.

Left alone, it maps each batch's arrays afresh, at a page fault for every 4 kB. Yet after one large array it
keeps tens of megabytes for good, and some more for each thread that has answered a scrape.
"""

import ctypes
import platform
import time

TRIM_THRESHOLD, MMAP_THRESHOLD, ARENA_MAX = -1, -3, -8  # as in malloc.h
SETTINGS = {TRIM_THRESHOLD: 24 << 20, MMAP_THRESHOLD: 6 << 20, ARENA_MAX: 1}
SECONDS_APART, CPU_SECONDS_APART = 2.0, 0.1


class Allocator:
    """Make it before any thread starts."""

    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
        self._trimmed = self._cpu_seconds = 0.0
        if self._libc:
            for setting, value in SETTINGS.items():
                self._libc.mallopt(setting, value)

    def trim(self) -> None:
        """Give free memory back to the system, if there has been work since the last time."""
        if self._libc and time.monotonic() - self._trimmed >= SECONDS_APART:
            self._trimmed = time.monotonic()
            if time.process_time() - self._cpu_seconds >= CPU_SECONDS_APART:
                self._libc.malloc_trim(0)
                self._cpu_seconds = time.process_time()
