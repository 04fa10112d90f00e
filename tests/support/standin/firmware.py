# Runs in the unix MicroPython before its REPL, and makes it look like an ESP32-S3 from inside.
# ruff: noqa: PTH123, PTH208
import builtins
import json
import os
import sys
import time

import machine
import uctypes
import vfs

BLOCK = 4096
TICKS_MASK = (1 << 30) - 1
settings = json.loads(os.getenv("STANDIN"))
host_files = vfs.VfsPosix("/")


class Flash:
    def __init__(self):
        self.file = host_files.open(settings["flash"], "r+b")

    def readblocks(self, block, buffer, offset=0):
        self.file.seek(block * BLOCK + offset)
        self.file.readinto(buffer)

    def writeblocks(self, block, buffer, offset=0):
        self.file.seek(block * BLOCK + offset)
        self.file.write(buffer)

    def ioctl(self, operation, block):
        if operation == 6:
            self.writeblocks(block, b"\xff" * BLOCK)
            time.sleep(settings["erase_seconds"])
        return {4: settings["disk"] // BLOCK, 5: BLOCK}.get(operation, 0)


class Module:
    "A module with some attributes replaced."

    def __init__(self, real, **replaced):
        self._real = real
        for name, value in replaced.items():
            setattr(self, name, value)

    def __getattr__(self, name):
        return getattr(self._real, name)


def stored_hz():
    with host_files.open(settings["clock"], "r") as file:
        return int(file.read())


def freq(hz=None):
    "The clock outlives a soft reset, so it is kept in a file."
    global mhz
    if hz is None:
        return stored_hz()
    if hz // 1000000 not in settings["clocks_mhz"]:
        raise ValueError("frequency must be 20MHz, 40MHz, 80Mhz or 160MHz")
    with host_files.open(settings["clock"], "r+") as file:
        file.write(f"{hz:9}")
    mhz = hz // 1000000


def idf_heap_info(capability):
    if capability == 1024:
        return [(settings["psram"],) * 4] if settings["psram"] else []
    if capability != 1:
        return []
    free = settings["code_ram"]
    with host_files.open("/proc/self/maps", "r") as maps:
        for line in maps:
            if " rwx" in line:
                start, stop = line.split()[0].split("-")
                free -= int(stop, 16) - int(start, 16)
    return [(settings["code_ram"], free, free, free)]


def with_faults(module):
    "Make a model crash on its nth window since the interpreter started, or take a while over each."
    load, windows = module._load, [0]

    def faulty_load(*arguments):
        if windows[0] == settings["panic_at_window"]:
            uctypes.bytearray_at(8, 1)[0] = 0
        windows[0] += 1
        return load(*arguments)

    run = module._run

    def slow_run(directory, first, last):
        time.sleep(settings["inference_seconds"] * (last > 1))
        return run(directory, first, last)

    module._load = faulty_load
    if settings["inference_seconds"]:
        module._run = slow_run


def importer(name, *rest):
    module = real_import(name, *rest)
    if name.startswith("_hil") and hasattr(module, "_run"):
        with_faults(module)
    return module


def mount():
    flash = Flash()
    vfs.umount("/")
    try:
        filesystem = vfs.VfsLfs2(flash)
    except OSError:
        vfs.VfsLfs2.mkfs(flash)
        filesystem = vfs.VfsLfs2(flash)
    vfs.mount(filesystem, "/", readonly=settings["read_only"])
    sys.path[:] = ["", ".frozen", "/lib"]


class OwnTime:
    """A clock that only sleeping, the UART and its own readings advance, and that never outruns the PC's.

    As in ports/esp32/uart.c, a write that finds the FIFO of 128 bytes full sleeps to the next tick.
    """

    READING_US, BYTE_US, FIFO, TICK_US = 10, 87, 128, 10000

    def __init__(self):
        self.now = self.empty_at = 0
        self.offset = time.ticks_us()
        self.buffer = self
        self.send = sys.stdout.buffer.write

    def ticks_us(self):
        self.now += self.READING_US
        return self.now

    def sleep_us(self, count):
        self.now += count
        # After a pause it does not hurry to catch up, which would flood the line.
        self.offset = max(self.offset, time.ticks_us() - self.now - 5000)
        time.sleep_us(max(self.now + self.offset - time.ticks_us(), 0))

    def write(self, data, size=None):
        size = len(data) if size is None else size
        if data == b"\xc1":
            # The agent starts on a request, which the host sent once it had heard all that came before.
            self.empty_at = self.now
        self.empty_at = max(self.empty_at, self.now) + size * self.BYTE_US
        while self.empty_at - self.now > self.FIFO * self.BYTE_US:
            self.now += self.TICK_US - self.now % self.TICK_US
        return self.send(data, size)


def wrap_in(seconds):
    global epoch
    epoch = clock.ticks_us() + int(seconds * 1000000)


def disguise():
    wrap_in(1)
    sys.modules["time"] = Module(
        time,
        wrap_in=wrap_in,
        sleep_us=clock.sleep_us,
        ticks_us=lambda: (clock.ticks_us() - epoch) & TICKS_MASK,
        ticks_cpu=lambda: (clock.ticks_us() - epoch) * mhz & TICKS_MASK,
        ticks_diff=lambda end, start: ((end - start + (1 << 29)) & TICKS_MASK) - (1 << 29),
    )
    sys.modules["machine"] = Module(
        machine, freq=freq, reset_cause=lambda: settings["reset_cause"], HARD_RESET=2, WDT_RESET=3
    )
    sys.modules["esp32"] = Module(None, idf_heap_info=idf_heap_info)
    implementation = Module(
        sys.implementation,
        name=settings["name"],
        version=tuple(settings["version"]),
        _machine="Generic ESP32S3 module with ESP32S3",
        _mpy=sys.implementation._mpy & (0xFFFF if settings["native"] else 0x3FF),
    )
    sys.modules["sys"] = Module(sys, implementation=implementation, platform="esp32")
    if settings["own_time"]:
        sys.modules["sys"].stdout = clock
    if settings["panic_at_window"] is not None or settings["inference_seconds"]:
        builtins.__import__ = importer


def boot():
    try:
        sys.stdout.write("\0")
        for script in settings["scripts"]:
            if script in os.listdir():
                with open(script) as file:
                    exec(compile(file.read(), script, "exec"), {"__name__": "__main__"})
    except BaseException as error:
        sys.print_exception(error)


mhz = stored_hz() // 1000000
real_import = builtins.__import__
clock = OwnTime() if settings["own_time"] else time
mount()
disguise()
if "snippet" in settings:
    exec(sys.stdin.read(), {})
else:
    boot()
