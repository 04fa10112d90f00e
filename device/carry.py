# Run as a snippet before a restart. It prints the source that makes the snippets' plain variables again.
def _carry() -> None:
    import sys
    from array import array

    def plain(value: object, depth: int) -> bool:
        kind = type(value)
        if kind in (list, tuple, set, dict):
            items = value.items() if kind is dict else value
            return depth < 8 and len(value) <= 4096 and all(plain(each, depth + 1) for each in items)
        if kind in (str, bytes, bytearray, array):
            return len(value) <= 4096
        return value is None or kind in (bool, int, float)

    for name, value in globals().items():
        if name in ("__name__", "model"):
            continue
        try:
            if type(value) is type(sys):
                print("import", value.__name__, "as", name)
            elif value is array:
                print("from array import array as", name)
            elif plain(value, 0) and eval(repr(value), {"array": array}) == value:
                print(name, "= eval(", repr(repr(value)), ", {'array': __import__('array').array})")
        except Exception:
            pass


_carry()
