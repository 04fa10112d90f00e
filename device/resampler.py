# Resamples a take of any length to a window of floats, as hil/graph/take.py defines it. It stands above
# runtime.py, in the module of a model that was trained on resampled takes.


@micropython.viper
def _resample(take: object, item: int, length: int) -> uint:
    "`item` is as `_item_bytes` gives it. Returns the window's address, at the arena's end."
    width = 2 * _CHANNELS if item == 1 else _CHANNELS
    samples = length // width
    if samples * width != length or samples < 1 or samples > _LONGEST_TAKE:
        raise ValueError(_WRONG_SIZE)
    size = 4 if item == 4 else 2
    row = int(uint(ptr8(take)))
    window = int(uint(ptr8(_arena))) + _RESAMPLED_AT
    target = window
    rest = 0
    while target < window + 4 * _VALUES:
        # It divides in two steps, and below multiplies in two, so as to stay within 32 bits.
        share = (rest << 8) // _STEPS
        share = (share << 7) + (((rest << 8) - share * _STEPS) << 7) // _STEPS
        onward = size * _CHANNELS if share else 0
        source = row
        stop = target + 4 * _CHANNELS
        while target < stop:
            if size == 4:
                one = ptr32(source)[0] & 0x7FFFFF | 0x800000
                other = ptr32(source + onward)[0] & 0x7FFFFF | 0x800000
                if ptr8(source)[3] & 128:
                    one = 0 - one
                if ptr8(source + onward)[3] & 128:
                    other = 0 - other
                exponent = ptr16(source)[1] >> 7 & 255
                shift = (ptr16(source + onward)[1] >> 7 & 255) - exponent
                if shift > 0:
                    exponent += shift
                    one >>= shift if shift < 31 else 31
                else:
                    other >>= 0 - shift if shift > -31 else 31
            else:
                one = (ptr16(source)[0] ^ 32768) - 32768
                other = (ptr16(source + onward)[0] ^ 32768) - 32768
                larger = (one if one > 0 else 0 - one) | (other if other > 0 else 0 - other) | 1
                shift = 8 if larger >> 8 else 16
                while not larger << shift >> 23:
                    shift += 1
                one <<= shift
                other <<= shift
                exponent = 150 - shift
            other -= one
            one += (other >> 10) * share + ((other & 1023) * share >> 10) >> 5
            sign = int(one < 0)
            if sign:
                one = 0 - one
            if one:
                while not one >> 23:
                    one <<= 1
                    exponent -= 1
                one = one & 0x7FFFFF | (exponent << 23 if exponent > 0 else 0) | sign << 31
            ptr32(target)[0] = one
            source += size
            target += 4
        rest += samples - 1
        row += rest // _STEPS * size * _CHANNELS
        rest %= _STEPS
    return uint(window)
