"""The limits on one image, and on the memory that all threads decode with at once."""

import contextlib
import threading
from collections.abc import Iterator

from keras_attr.errors import UnreadableImage

MAX_PIXELS = 120_000_000
MAX_SIDE = 65_535
MAX_SERVED_BYTES = 64 * 2**20
# Enough for a 48-megapixel photograph in the hungriest formats, at 16 bytes a pixel.
MAX_DECODING_BYTES = 800_000_000


def check_size(width: int, height: int, bytes_per_pixel: int) -> None:
    most_pixels = min(MAX_PIXELS, MAX_DECODING_BYTES // bytes_per_pixel)
    size = f"this image has {width:,} × {height:,} pixels"
    if max(width, height) > MAX_SIDE:
        raise UnreadableImage(f"{size}, and the limit for a side is {MAX_SIDE:,}")
    if width * height > most_pixels:
        raise UnreadableImage(f"{size}, and the limit for its format is {most_pixels:,}")


class MemoryBudget:
    """Threads wait until their bytes are free. One that needs more than all runs alone."""

    def __init__(self, total: int, negligible: int) -> None:
        self._total, self._free, self._negligible = total, total, negligible
        self._freed = threading.Condition()
        # Only the first in line may reserve, or a large image might wait for ever.
        self._first_in_line = threading.Lock()

    @contextlib.contextmanager
    def reserve(self, size: int) -> Iterator[None]:
        if size <= self._negligible:
            yield
            return
        size = min(size, self._total)
        with self._first_in_line, self._freed:
            self._freed.wait_for(lambda: self._free >= size)
            self._free -= size
        try:
            yield
        finally:
            with self._freed:
                self._free += size
                self._freed.notify()


DECODING = MemoryBudget(total=700_000_000, negligible=16_000_000)
