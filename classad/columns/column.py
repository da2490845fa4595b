"""A value for each row, kept as codes into the distinct values, and operators on such columns.

An operator is the scalar one, applied once to each distinct tuple of operands. numpy does arithmetic
only on numbers of one type, and only where it gives what the scalar operator would.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Hashable, Sequence
from itertools import accumulate
from typing import Any, Final, TypeAlias

import numpy as np
from numpy.typing import NDArray

from classad.operators import BINARY, COMPARISONS, truth
from classad.values import ERROR, NUMBER_TYPES, UNDEFINED, Value, as_float, fold, is_true

Mask: TypeAlias = NDArray[np.bool_]
Rows: TypeAlias = NDArray[np.intp]
Reals: TypeAlias = NDArray[np.float64]

_TRUTHS: Final = (False, True, UNDEFINED, ERROR)
_TRUTH_TABLES: Final = {
    operator: bytes([_TRUTHS.index(BINARY[operator](a, b)) for a in _TRUTHS for b in _TRUTHS]).ljust(256)
    for operator in ("&&", "||")
}
_DTYPES: Final = {bool: np.bool_, int: np.int64, float: np.float64}
_ARITHMETIC: Final = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.true_divide}
_EQUALITIES: Final = ("==", "!=", "=?=", "=!=")


class Distinct:
    """The values that codes stand for. They only grow, so what is derived from them is only extended."""

    __slots__ = ("_array", "_checked", "_derived", "_filled", "_items", "_text", "size")

    def __init__(self, values: list[Any] | NDArray[Any]) -> None:
        self._items: list[Any] | None = values if isinstance(values, list) else None
        self._array: NDArray[Any] | None = None if isinstance(values, list) else values
        self.size = len(values)
        self._checked = 0 if self._array is None else self.size  # how many values `_array` accounts for
        self._derived: dict[Hashable, NDArray[Any]] = {}
        self._filled: tuple[Distinct, Mask] | None = None
        self._text: tuple[str, list[int], list[int]] | None = None

    @property
    def items(self) -> list[Any]:
        if self._items is None:
            self._items = self._array.tolist()  # type: ignore[union-attr]
        return self._items

    def extend(self, values: list[Any]) -> None:
        self.items.extend(values)
        self.size += len(values)

    def array(self) -> NDArray[Any] | None:
        """The values, if they are numbers of one type."""
        if self._checked != self.size:
            kinds = set(map(type, self.items))
            dtype = _DTYPES.get(kinds.pop()) if len(kinds) == 1 else None
            self._array, self._checked = np.array(self.items, dtype) if dtype else None, self.size
        return self._array

    def filled(self) -> tuple[NDArray[Any] | None, Mask]:
        """`array` with some value in place of undefined, and where that is."""
        if (numbers := self.array()) is not None:
            return numbers, np.zeros(self.size, np.bool_)
        if self._filled is None or self._filled[0].size != self.size:
            some = next((item for item in self.items if item is not UNDEFINED), 0)
            gaps = np.array([item is UNDEFINED for item in self.items], np.bool_)
            self._filled = (Distinct([some if item is UNDEFINED else item for item in self.items]), gaps)
        return self._filled[0].array(), self._filled[1]

    def holding(self, word: str) -> list[int]:
        """The codes of the strings that hold the word in any letter case, and of all that is no string."""
        if self._text is None or len(self._text[1]) != self.size:
            texts = [fold(item) if type(item) is str else "" for item in self.items]
            others = [code for code, item in enumerate(self.items) if type(item) is not str]
            self._text = ("".join(texts), [*accumulate(map(len, texts))], others)
        (text, ends, others), word = self._text, fold(word)
        codes, at = list(others), text.find(word)
        while at >= 0:
            codes.append(code := bisect_right(ends, at))
            at = text.find(word, ends[code])
        return codes

    def derived(self, name: Hashable, convert: Callable[[Any], Any], dtype: type) -> NDArray[Any]:
        """Each value converted. For numbers the conversion must be that to `dtype`."""
        table = self._derived.get(name)
        if table is None and self._checked == self.size and self._array is not None:
            table = self._derived[name] = self._array.astype(dtype, copy=False)
        elif table is None or len(table) < self.size:
            new = self.items[0 if table is None else len(table) :]
            more: NDArray[Any] = np.array(
                new if NUMBER_TYPES.issuperset(map(type, new)) else [*map(convert, new)], dtype
            )
            table = self._derived[name] = more if table is None else np.concatenate([table, more])
        return table


class Column:
    """Nobody changes a column or the arrays that it hands out. `distinct` may hold values that no row has."""

    __slots__ = ("_bits", "_mask", "_truths", "codes", "distinct")

    def __init__(self, codes: Rows, distinct: Distinct) -> None:
        self.codes, self.distinct = codes, distinct
        self._mask: Mask | None = None
        self._bits: int | None = None
        self._truths: NDArray[np.uint8] | None = None

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, row: int) -> Value:
        return self.distinct.items[self.codes[row]]  # type: ignore[no-any-return]

    def values(self, rows: Rows | None = None) -> list[Value]:
        codes = self.codes if rows is None else self.codes[rows]
        return [*map(self.distinct.items.__getitem__, codes.tolist())]

    @property
    def mask(self) -> Mask:
        """Where the value is true, or a number other than zero."""
        if self._mask is None:
            self._mask = self._true()
        return self._mask

    def bits(self) -> int:
        if self._bits is None:
            if self.distinct.size == 1:
                self._bits = (1 << len(self.codes)) - 1 if is_true(self.distinct.items[0]) else 0
            else:
                self._bits = packed(self._true() if self._mask is None else self._mask)
        return self._bits

    def _true(self) -> Mask:
        return self.distinct.derived("mask", is_true, np.bool_).take(self.codes, mode="clip")

    def reals(self, default: float = 0.0) -> Reals:
        """The numbers, with `default` for every other value."""
        return self.distinct.derived(default, lambda value: as_float(value, default), np.float64)[self.codes]

    def truth_codes(self) -> NDArray[np.uint8]:
        """The values as `&&` sees them: 0 for false, 1 for true, 2 for undefined and 3 for error."""
        if self._truths is None:
            if (numbers := self.distinct.array()) is not None:
                table = numbers.astype(np.bool_).view(np.uint8)
            else:
                table = np.array([_TRUTHS.index(truth(value)) for value in self.distinct.items], np.uint8)
            self._truths = table.take(self.codes, mode="clip")
        return self._truths

    def truths(self) -> Column:
        return _of_truths(self.truth_codes())

    def counts(self, rows: Mask | Rows | None = None) -> dict[str, int]:
        """How many rows are "true", "false", "undefined" and "error", as a clause."""
        codes = self.truth_codes()
        false, true, undefined, error = np.bincount(
            codes if rows is None else codes[rows], minlength=4
        ).tolist()
        return {"true": true, "false": false, "undefined": undefined, "error": error}

    def map(self, function: Callable[[Any], Value]) -> Column:
        return Column(self.codes, Distinct([*map(function, self.distinct.items)]))


def _of_truths(codes: NDArray[Any]) -> Column:
    """Kept in bytes: a table remembers thousands of these."""
    return Column(codes.astype(np.uint8, copy=False), Distinct(list(_TRUTHS)))


def chain(operator: str, operands: Sequence[Column]) -> Column:
    """`&&` or `||` between all the columns."""
    codes = operands[0].truth_codes()
    for operand in operands[1:]:
        pairs = (codes * 4 + operand.truth_codes()).tobytes()
        codes = np.frombuffer(pairs.translate(_TRUTH_TABLES[operator]), np.uint8)
    return _of_truths(codes)


def packed(mask: Mask) -> int:
    """A bit for each row. Masks combine far faster as integers than as arrays."""
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")


def unpacked(bits: int, length: int) -> Mask:
    octets = np.frombuffer(bits.to_bytes((length + 7) // 8, "little"), np.uint8)
    return np.unpackbits(octets, count=length, bitorder="little").view(np.bool_)


def classes(parts: Sequence[tuple[Rows, int]], length: int) -> tuple[Rows, Rows]:
    """Number the distinct tuples of these codes, each given with its bound. Also: a row for each number."""
    joint, bound = np.zeros(length, np.intp), 1
    for codes, size in parts:
        if bound * size >= 2**62:
            joint, rows = _compressed(joint, bound)
            bound = len(rows)
        if size > 1:
            joint, bound = joint * size + codes, bound * size
    return _compressed(joint, bound)


def _compressed(joint: Rows, bound: int) -> tuple[Rows, Rows]:
    if bound > 8 * len(joint):
        used, codes = np.unique(joint, return_inverse=True)
    else:
        used = np.flatnonzero(np.bincount(joint))
        numbers = np.empty(bound, np.intp)
        numbers[used] = np.arange(len(used))
        codes = numbers[joint]
    rows = np.empty(len(used), np.intp)
    rows[codes] = np.arange(len(codes))
    return codes, rows


def binary(operator: str, left: Column, right: Column, every_row: Rows) -> Column:
    """`every_row` is `arange(len(left))`."""
    first, second = left.distinct, right.distinct
    aligned = first.size == 1 or second.size == 1
    codes = right.codes if first.size == 1 else left.codes
    if (operator in _ARITHMETIC or operator in COMPARISONS) and first.size * second.size > 16:
        a, b = first.array(), second.array()
        if a is not None and b is not None:
            numbers = (
                _numeric(operator, a, b) if aligned else _numeric(operator, a[left.codes], b[right.codes])
            )
            if numbers is not None:
                return Column(codes if aligned else every_row, Distinct(numbers))
        elif operator in COMPARISONS and (found := _compare_with_gaps(operator, left, right)):
            return found
    apply = BINARY[operator]
    if operator in _EQUALITIES and (
        found := search(apply, left, right) or search(lambda word, text: apply(text, word), right, left)
    ):
        return found
    if aligned or first.size * second.size <= 16:
        codes = codes if aligned else left.codes.astype(np.intp) * second.size + right.codes
        return Column(codes, Distinct([apply(a, b) for a in first.items for b in second.items]))
    codes, rows = classes([(left.codes, first.size), (right.codes, second.size)], len(left))
    return Column(codes, Distinct([*map(apply, left.values(rows), right.values(rows))]))


def _compare_with_gaps(operator: str, left: Column, right: Column) -> Column | None:
    """Numbers that some rows lack."""
    (a, a_gaps), (b, b_gaps) = left.distinct.filled(), right.distinct.filled()
    if a is None or b is None:
        return None
    codes = left.codes if len(b) == 1 else right.codes if len(a) == 1 else None
    if codes is None:
        a, a_gaps, b, b_gaps = a[left.codes], a_gaps[left.codes], b[right.codes], b_gaps[right.codes]
    if (outcomes := _numeric(operator, a, b)) is None:
        return None
    truths = np.where(a_gaps | b_gaps, _TRUTHS.index(UNDEFINED), outcomes).astype(np.uint8)
    return _of_truths(truths if codes is None else truths.take(codes))


def search(apply: Callable[[Any, Any], Value], word: Column, texts: Column) -> Column | None:
    """For a function that gives one answer for all the strings that do not hold a word, as `==` does."""
    sought, distinct = word.distinct.items[0] if word.distinct.size == 1 else None, texts.distinct
    if type(sought) is not str or not sought.strip() or distinct.size <= 16:
        return None
    hits = distinct.holding(sought.strip())
    numbers = np.zeros(distinct.size, np.min_scalar_type(len(hits)))
    numbers[hits] = np.arange(1, len(hits) + 1)
    example = int(numbers.argmin())
    return Column(
        numbers.take(texts.codes),
        Distinct([apply(sought, distinct.items[code]) for code in (example, *hits)]),
    )


def _numeric(operator: str, left: NDArray[Any], right: NDArray[Any]) -> NDArray[Any] | None:
    """None where some row needs the scalar operator's care."""
    whole = left.dtype.kind != "f" and right.dtype.kind != "f"
    dtype = np.int64 if whole else np.float64
    left, right = left.astype(dtype, copy=False), right.astype(dtype, copy=False)
    if operator in COMPARISONS:
        return COMPARISONS[operator](left, right)  # type: ignore[return-value]
    if whole and operator == "/":
        return left // right if left.min() >= 0 and right.min() > 0 else None
    if whole:
        return _ARITHMETIC[operator](left, right)  # type: ignore[no-any-return]
    with np.errstate(all="ignore"):
        reals: NDArray[Any] = _ARITHMETIC[operator](left, right)
    return reals if np.isfinite(reals).all() else None


def choose(chooser: Column, branch: Callable[[Any], Column | None]) -> Column:
    """Each row from the column that its value leads to. With None it keeps that value."""
    used = np.flatnonzero(np.bincount(chooser.codes)).tolist()
    branches = [(code, branch(chooser.distinct.items[code])) for code in used]
    if len(used) == 1 and (only := branches[0][1]) is not None:
        return only
    kept = [code for code, column in branches if column is None]
    values = [chooser.distinct.items[code] for code in kept]
    numbers = np.zeros(chooser.distinct.size, np.intp)
    numbers[kept] = np.arange(len(kept))
    codes = numbers[chooser.codes]
    for code, column in branches:
        if column is not None:
            rows = np.flatnonzero(chooser.codes == code)
            inner, examples = classes([(column.codes[rows], column.distinct.size)], len(rows))
            codes[rows] = inner + len(values)
            values += column.values(rows[examples])
    return Column(codes, Distinct(values))
