# A boot.py that wires sensors to the stand-in. Signatures, errors and timing follow MicroPython's
# docs/library/machine.{I2C,ADC,I2S}.rst and ports/esp32/machine_{i2c,adc,i2s}.c.
import struct
from time import sleep_us, ticks_diff, ticks_us

import machine
import uctypes


class Pin:
    def __init__(self, number):
        self.number = number


class I2C:
    "With an MPU-6050, which starts asleep. Reading n has n, -n, 16384, a temperature, 2n, -2n and -32768."

    def __init__(self, bus, *, scl, sda, freq=400000):
        self.byte_us, self.asleep, self.count = 9000000 // freq, True, 0
        self.registers = bytearray(128)

    def _transfer(self, address, size):
        if address != 0x68:
            raise OSError(19)
        sleep_us((3 + size) * self.byte_us)

    def writeto_mem(self, address, register, data):
        self._transfer(address, len(data))
        if register == 0x6B:
            self.asleep = bool(data[0] & 0x40)

    def readfrom_mem_into(self, address, register, buffer):
        self._transfer(address, len(buffer))
        if not self.asleep:
            n = self.count = self.count + 1
            struct.pack_into(">7h", self.registers, 0x3B, n, -n, 16384, -1234, 2 * n, -2 * n, -32768)
        for at in range(len(buffer)):
            buffer[at] = self.registers[register + at]


class ADC:
    "On a ramp that rises by a millivolt at each reading."

    ATTN_11DB = 3

    def __init__(self, pin, *, atten=3):
        if not 1 <= pin.number <= 20:
            raise ValueError("invalid pin")
        self.millivolts = 0

    def read_uv(self):
        self.millivolts = (self.millivolts + 1) % 3100
        return self.millivolts * 1000

    def read_u16(self):
        return self.read_uv() // 1000 * 65535 // 3100


class I2S:
    "With a microphone whose samples count up. DMA fills buffers of 256 8-byte frames, and drops the oldest."

    RX, MONO = 1, 0

    def __init__(self, bus, *, sck, ws, sd, mode, bits, format, rate, ibuf):
        assert (mode, bits, format) == (self.RX, 16, self.MONO)
        self.rate, self.queue = rate, max(ibuf // 2048, 2) - 1
        self.start, self.next = ticks_us(), 0

    def _filled(self):
        return ticks_diff(ticks_us(), self.start) * self.rate // 256000000

    def readinto(self, buffer):
        size = len(bytes(buffer))
        content = uctypes.bytearray_at(uctypes.addressof(buffer), size)
        for at in range(0, size, 2):
            if not self.next % 256:
                while self._filled() <= self.next // 256:
                    sleep_us(500)
                self.next = max(self.next, (self._filled() - self.queue) * 256)
            struct.pack_into("<H", content, at, self.next & 0xFFFF)
            self.next += 1
        return size


machine.Pin, machine.I2C, machine.ADC, machine.I2S = Pin, I2C, ADC, I2S
