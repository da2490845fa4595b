"""`Submit`, a submit description, and `SubmitResult`."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from typing import Any

from .calls import Emulated, call
from .classad2 import ClassAd
from .enums import SubmitMethod

_QUEUE = re.compile(r"(?im)^[ \t]*queue(?![ \t]*=)(?:[ \t]+|$)")
_FIELD_SEPARATOR = "\x1f"


class Submit(Emulated, MutableMapping):  # type: ignore[type-arg]
    def __init__(self, input: Mapping[str, Any] | str | None = None, queue: str | None = None, **keys: str):
        self._commands: dict[str, tuple[str, str]] = {}  # each name as spelt, and its value
        self._queue = ""  # all that follows the word, with any list of items
        self._method = int(SubmitMethod.PythonBindings)
        if isinstance(input, str):
            commands, *rest = _QUEUE.split(input, maxsplit=1)
            self.update(call("commands", commands, with_environment=True))
            self._queue = "".join(rest).strip()
        elif isinstance(input, Mapping):
            self.update({key: _written(key, value) for key, value in input.items()})
        elif input is not None:
            raise TypeError("input must be a dictionary mapping string to strings, a string, or None")
        self.update(keys)
        if queue is not None:
            self.setQArgs(queue)

    def __getitem__(self, key: str) -> str:
        if key.lower() not in self._commands:
            raise KeyError(key)
        return self._commands[key.lower()][1]

    def __setitem__(self, key: str, value: str) -> None:
        if not (isinstance(key, str) and isinstance(value, str)):
            raise TypeError("key and value must be strings")
        name = "MY." + key[1:] if key.startswith("+") else key
        self._commands[name.lower()] = (name, value)

    def __delitem__(self, key: str) -> None:
        raise NotImplementedError("a command cannot be removed, but the empty string has no effect")

    def __iter__(self) -> Iterator[str]:
        return iter([name for name, _ in self._commands.values()])

    def __len__(self) -> int:
        return len(self._commands)

    def __str__(self) -> str:
        return self._text(self._queue)

    def __repr__(self) -> str:
        return f"Submit({self})"

    def _text(self, queue: str) -> str:
        commands = "".join(f"{name} = {value}\n" for name, value in self._commands.values())
        return commands + f"queue {queue}".rstrip(" ") + "\n"

    def expand(self, attr: str) -> Any:
        return call("expand", self._text(""), self[attr], with_environment=True)

    def getQArgs(self) -> str:
        return self._queue.partition("\n")[0]

    def setQArgs(self, args: str) -> None:
        self._queue = _QUEUE.sub("", args, count=1)

    def itemdata(self, qargs: str | None = None) -> Iterator[Any] | None:
        items = call("items", self._text(self._queue if qargs is None else qargs), with_environment=True)
        return None if items is None else iter(items)

    def getSubmitMethod(self) -> int:
        return self._method

    def setSubmitMethod(self, method_value: int = -1, allow_reserved_values: bool = False) -> None:
        if 0 <= method_value < SubmitMethod.UserSet and not allow_reserved_values:
            raise ValueError("a submit method below 100 needs allow_reserved_values")
        self._method = int(method_value)

    def issue_credentials(self) -> None:
        """The pool needs none."""

    @staticmethod
    def from_dag(filename: str, options: Mapping[str, Any] | None = None) -> Submit:
        texts = {key: str(value) for key, value in (options or {}).items()}
        return Submit(call("from_dag", os.fspath(filename), texts))


def _written(key: str, value: object) -> str:
    if isinstance(key, str) and key.lower() == "queue":
        raise ValueError("the queue statement can not be specified in a dictionary")
    if not isinstance(value, (str, int, float, os.PathLike, ClassAd)):
        raise TypeError("value must be a string")
    return repr(value) if isinstance(value, ClassAd) else str(value).strip()


def submit_text(description: Submit, count: int, items: Iterable[Any] | None, queue: str | None) -> str:
    """The file that `Schedd.submit` stands for. Items replace the description's own queue statement."""
    if items is not None:
        queue = _listing(list(items))
    elif queue is None:
        queue = description._queue
    if count:
        queue = f"{count} " + re.sub(r"\A\d+\b", "", queue)
    method = f"MY.JobSubmitMethod = {description._method}\n" if description._method >= 0 else ""
    return method + description._text(_QUEUE.sub("", queue, count=1))


def _listing(items: list[Any]) -> str:
    if not items:
        raise ValueError("itemdata is empty")
    names = list(items[0]) if isinstance(items[0], Mapping) else []
    rows = [_FIELD_SEPARATOR.join(item.get(name, "") for name in names) if names else item for item in items]
    if not all(isinstance(row, str) for row in rows):
        raise TypeError("itemdata must be a list of strings or dictionaries")
    if any("\n" in row for row in rows):
        raise ValueError("itemdata must not contain newlines")
    return f"{','.join(names) or 'item'} from (\n" + "\n".join(rows) + "\n)"


class SubmitResult:
    def __init__(self, cluster: int, count: int, ad: ClassAd) -> None:
        self._cluster, self._count, self._ad = cluster, count, ad

    def cluster(self) -> int:
        return self._cluster

    def clusterad(self) -> ClassAd:
        return self._ad

    def first_proc(self) -> int:
        return 0

    def num_procs(self) -> int:
        return self._count

    def __int__(self) -> int:
        return self._cluster

    def __str__(self) -> str:
        return f"Submitted {self._count} jobs into cluster {self._cluster},0 :\n{self._ad}"

    def __repr__(self) -> str:
        return f"SubmitResult(cluster={self._cluster}, first_proc=0, num_procs={self._count})"
