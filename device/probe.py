# What the device is. This runs before anything is known of the firmware, so it assumes little.
import gc
import os
import sys


def _ask(question: object) -> object:
    try:
        return question()
    except Exception:
        return None


def _regions(kind: int) -> list:
    return __import__("esp32").idf_heap_info(kind)


def _free_disk() -> int:
    volume = os.statvfs(os.getcwd())
    return volume[1] * volume[4]


def probe() -> dict:
    gc.collect()
    used, free = gc.mem_alloc(), gc.mem_free()
    # 1, 1024 and 4096 are ESP-IDF's MALLOC_CAP_EXEC, _SPIRAM and _DEFAULT. A region: size, free, largest, ...
    return {
        "name": sys.implementation.name,
        "version": sys.implementation.version[:3],
        "mpy": getattr(sys.implementation, "_mpy", 0),
        "machine": getattr(sys.implementation, "_machine", None),
        "platform": sys.platform,
        "hz": _ask(lambda: int(__import__("machine").freq())),
        "psram": _ask(lambda: sum(region[0] for region in _regions(1024))),
        "code": _ask(lambda: [region[:3] for region in _regions(1)]),
        "data": _ask(lambda: [region[:3] for region in _regions(4096)]),
        "used": used,
        "heap": free,
        "disk": _ask(_free_disk),
    }
