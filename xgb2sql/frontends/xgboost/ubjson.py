"""A decoder for the UBJSON that xgboost writes. The packages on PyPI fail on it or misread it."""

import struct
from typing import Any

NUMBERS = {b"i": "b", b"U": "B", b"I": "h", b"l": "i", b"L": "q", b"d": "f", b"D": "d"}
CONSTANTS = {b"T": True, b"F": False, b"Z": None}
MAX_NESTING = 32


def loads(data: bytes) -> Any:
    """Decode a document, or raise ValueError."""
    decoder = _Decoder(data)
    document = decoder.value(nesting=0)
    if data[decoder.position :].strip():
        raise ValueError(f"more data follows the model, from byte {decoder.position:,}")
    return document


class _Decoder:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.position = 0

    def value(self, nesting: int) -> Any:
        if nesting > MAX_NESTING:
            raise ValueError("it is nested too deeply")
        marker = self.take(1)
        if marker == b"{":
            members = {}
            while not self.skip(b"}"):
                key = self.string()
                members[key] = self.value(nesting + 1)
            return members
        if marker == b"[":
            return self.array(nesting)
        if marker == b"S":
            return self.string()
        return CONSTANTS[marker] if marker in CONSTANTS else self.numbers(marker, 1)[0]

    def array(self, nesting: int) -> list[Any]:
        if self.skip(b"$"):
            marker, _count_sign = self.take(1), self.take(1)
            return self.numbers(marker, self.count())
        if self.skip(b"#"):
            return [self.value(nesting + 1) for _ in range(self.count())]
        items = []
        while not self.skip(b"]"):
            items.append(self.value(nesting + 1))
        return items

    def string(self) -> str:
        return self.take(self.count()).decode()

    def count(self) -> int:
        (count,) = self.numbers(self.take(1), 1)
        if not isinstance(count, int) or not 0 <= count <= len(self.data) - self.position:
            raise ValueError(
                f"byte {self.position:,} announces {count:,} items, which the rest of the file "
                "cannot hold, so it may be cut off"
            )
        return count

    def numbers(self, marker: bytes, count: int) -> list[Any]:
        if marker not in NUMBERS:
            raise ValueError(f"{marker!r} before byte {self.position:,} is not a UBJSON type")
        layout = struct.Struct(f">{count}{NUMBERS[marker]}")
        return list(layout.unpack(self.take(layout.size)))

    def skip(self, marker: bytes) -> bool:
        found = self.data.startswith(marker, self.position)
        self.position += found
        return found

    def take(self, size: int) -> bytes:
        start, self.position = self.position, self.position + size
        if self.position > len(self.data):
            raise ValueError("it is cut off")
        return self.data[start : self.position]
