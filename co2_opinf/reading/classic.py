"""Whether a netCDF-3 file is whole. Past the end of a cut one, the library would read zeros."""

from collections.abc import Iterator
from math import prod
from pathlib import Path

from co2_opinf.reading.files import reading
from co2_opinf.reading.finding import CLASSIC_SIGNATURES, signature

_TYPE_BYTES = (0, 1, 1, 2, 4, 4, 8, 1, 2, 4, 8, 8)


def require_whole(path: Path) -> None:
    """Refuse a netCDF-3 file that is cut short. Any other file passes."""
    if signature(path).startswith(CLASSIC_SIGNATURES):
        with reading(str(path)):
            try:
                size, needed = path.stat().st_size, _size(path)
            except (IndexError, OverflowError, ValueError):
                raise OSError("its header makes no sense") from None
            if size < needed:
                raise EOFError(f"it has {size:,} of {needed:,} bytes")


def _size(path: Path) -> int:
    """Where the last value ends, by the header. The library does not tell where variables begin."""
    with path.open("rb") as file:
        version = file.read(4)[3]
        width = 8 if version == 5 else 4

        def number(size: int = width) -> int:
            if len(data := file.read(size)) < size:
                raise EOFError("it ends within its header")
            return int.from_bytes(data)

        def skip(item_bytes: int = 1) -> None:
            size = number() * item_bytes
            file.seek(size + -size % 4, 1)

        def named_entries() -> Iterator[None]:
            number(4)
            for _ in range(number()):
                skip()
                yield

        def skip_attributes() -> None:
            for _ in named_entries():
                skip(_TYPE_BYTES[number(4)])

        records = number()
        lengths = [number() for _ in named_entries()]
        skip_attributes()
        fixed: list[tuple[int, int]] = []
        repeated: list[tuple[int, int]] = []
        for _ in named_entries():
            shape = [lengths[number()] for _ in range(number())]
            skip_attributes()
            size = _TYPE_BYTES[number(4)] * prod(filter(None, shape))
            number()
            begin = number(4 if version == 1 else 8)
            (repeated if 0 in shape else fixed).append((begin, size))
    ends = [begin + size for begin, size in fixed]
    if 0 < records < 256**width - 1:
        stride = sum(size + -size % 4 * (len(repeated) > 1) for _, size in repeated)
        ends += [begin + (records - 1) * stride + size for begin, size in repeated]
    return max(ends, default=0)
