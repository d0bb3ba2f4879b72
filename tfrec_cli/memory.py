"""Memory settings for tfrec's own processes: the command and its workers, never a caller's."""

import atexit
import gc


def tune_memory() -> None:
    gc.set_threshold(20_000)  # imports and listings make many objects, and hardly a cycle
    atexit.register(gc.freeze)  # nor is it worth looking for one on the way out
    # glibc keeps freed memory up to twice the largest block that it has seen freed. Without this it
    # returns each image's buffers to the kernel, and the page faults cost more than reading does.
    bytes(12 << 20)
