"""Made-up sounds, and WAV files written byte by byte."""

import struct

import numpy as np

_GUID_TAIL = bytes.fromhex("000000001000800000aa00389b71")


def wav_bytes(counts, rate, form="i2", extensible=False, stated=None, tail=b""):
    """`form` is u1, i2, i3, i4, f4 or f8. `stated` is a length for the header in place of the true one."""
    counts = np.asarray(counts, np.float64).reshape(len(counts), -1)
    width, channels, tag = int(form[1]), counts.shape[1], 3 if form[0] == "f" else 1
    if tag == 3:
        data = (counts / 2**15).astype(f"<{form}").tobytes()
    else:
        whole = np.rint(counts * 256.0 ** (width - 2)).astype("<i8") + 128 * (width == 1)
        data = whole.reshape(-1, 1).view(np.uint8)[:, :width].tobytes()
    block = width * channels
    head = struct.pack(
        "<HHIIHH", 0xFFFE if extensible else tag, channels, rate, rate * block, block, 8 * width
    )
    head += struct.pack("<HHIH", 22, 8 * width, 0, tag) + _GUID_TAIL if extensible else b""
    size = len(data) if stated is None else stated
    start = b"WAVEfmt " + struct.pack("<I", len(head)) + head + b"data" + struct.pack("<I", size)
    return b"RIFF" + struct.pack("<I", min(len(start) + size + len(tail), 2**32 - 1)) + start + data + tail


def save_wav(path, counts, rate, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(wav_bytes(counts, rate, **options))


def whistle(rng, rate, rising, seconds=0.4, pitch=1000):
    time = np.arange(round(seconds * rate)) / rate
    hertz = pitch * rng.uniform(0.9, 1.1) * 1.8 ** ((time / seconds - 0.5) * (1 if rising else -1))
    tone = np.sin(2 * np.pi * hertz.cumsum() / rate) * np.hanning(len(time)) ** 0.5
    return rng.uniform(3000, 9000) * tone + rng.normal(0, 20, len(time))


def save_whistles(folder, rates=(8000,), count=10, seed=0, channels=(1,), seconds=(0.3, 0.5), **options):
    """A folder a class. The files take their rates and their numbers of channels in turn."""
    rng = np.random.default_rng(seed)
    for label in ("down", "up"):
        for take in range(count):
            rate = rates[take % len(rates)]
            sound = whistle(rng, rate, label == "up", rng.uniform(*seconds))
            sound = np.tile(sound[:, None], channels[take % len(channels)])
            save_wav(folder / label / f"{take}.wav", sound, rate, **options)
    return folder
