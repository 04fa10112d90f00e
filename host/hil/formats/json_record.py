"""The base of all that is stored or printed as JSON."""

import msgspec


class Record(msgspec.Struct, kw_only=True):
    pass
