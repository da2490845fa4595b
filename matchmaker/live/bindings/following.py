"""Following a job event log as it grows. Run as a script, it is `condor_wait`, which needs no pool."""

from __future__ import annotations

import sys
import time

_MAX_ENTRY = 2**20  # bytes
_POLL = 0.05  # seconds
_SUBMIT, _EXECUTE, _ENDS = "000", "001", {"005": "completed", "009": "aborted"}
_USAGE = "usage: condor_wait [-status] [-echo] [-allevents] [-num N] [-wait SECONDS] LOG [CLUSTER[.PROC]]"


class LogFollower:
    def __init__(self, path: str, offset: int = 0) -> None:
        self.file = open(path, "rb")  # noqa: SIM115 (it stays open between events)
        self.file.seek(offset)

    def next_entry(self, deadline: float) -> str | None:
        """The next whole entry, without its last line. None if there is none by that time."""
        while (entry := self._read()) is None and time.time() < deadline:
            time.sleep(_POLL)
        return entry

    def _read(self) -> str | None:
        start, size, lines = self.file.tell(), 0, list[str]()
        while data := self.file.readline(_MAX_ENTRY):
            if (size := size + len(data)) >= _MAX_ENTRY:
                raise ValueError(f"no event ends within {_MAX_ENTRY >> 20} MiB")
            line = data.decode("utf-8-sig", "surrogateescape").rstrip("\r\n")
            if "\r...\r" in f"{line}\r":
                raise ValueError("its lines end in carriage returns alone")
            if lines and line.rstrip() == "...":
                return "\n".join([*lines, ""])
            if lines or (line[:3].isdigit() and line[3:5] == " (" and ")" in line):
                lines.append(line)
            elif line.strip() and data.endswith(b"\n"):
                raise ValueError(f"expected an event such as '000 (12.000.000) ...', not {line[:40]!r}")
        self.file.seek(start)  # its writer is not done
        return None


def job_of(entry: str) -> list[int]:
    """Cluster, proc and subproc."""
    return [int(part) for part in entry[5 : entry.index(")")].split(".")]


def _options(words: list[str]) -> tuple[dict[str, int], list[str]]:
    options: dict[str, int] = {}
    others: list[str] = []
    while words:
        word = words.pop(0)
        if word in ("-wait", "-num") and words and words[0].isdigit():
            options[word] = int(words.pop(0))
        elif word == "-log" and words:
            others.insert(0, words.pop(0))
        elif word in ("-status", "-echo", "-debug") or (len(word) > 3 and "-allevents".startswith(word)):
            options[word.replace("-allevents"[: len(word)], "-allevents")] = 1
        elif word == "-help":
            print(_USAGE)
            sys.exit(0)
        elif word.startswith("-") and word != "-1":
            sys.exit(f"condor_wait: {word} is not available here, or lacks its value\n{_USAGE}")
        elif word != "-1":
            others.append(word)
    if not 1 <= len(others) <= 2 or options.get("-num") == 0:
        sys.exit(_USAGE)
    return options, others


def _wait(log: LogFollower, wanted: list[int], options: dict[str, int]) -> int:
    seconds = options.get("-wait", 0 if "-allevents" in options else float("inf"))
    deadline, goal = time.time() + seconds, float("inf") if "-allevents" in options else options.get("-num")
    queued: set[str] = set()
    ended = 0
    while not goal or ended < goal:
        entry = log.next_entry(0)
        if entry is None and not (queued or goal):
            print("All jobs done.")
            return 0
        if entry is None and (entry := log.next_entry(deadline)) is None:
            if seconds:
                print("Time expired.")
            return 1 if seconds else 0
        if job_of(entry)[: len(wanted)] != wanted:
            continue
        job, kind, news = ".".join(map(str, job_of(entry))), entry[:3], ""
        if kind == _SUBMIT:
            queued.add(job)
            news = "submitted"
        elif kind in _ENDS:
            queued.discard(job)
            ended, news = ended + 1, _ENDS[kind]
        elif kind == _EXECUTE:
            news = "executing on host " + entry.partition("host: ")[2].partition("\n")[0]
        if "-echo" in options:
            print(entry + "...", flush=True)
        if news and "-status" in options:
            print(job, news, flush=True)
    print(f"Specifed number of jobs ({goal}) done.")  # as HTCondor spells it
    return 0


def main(words: list[str]) -> int:
    options, (path, *job) = _options(words)
    parts = job[0].split(".") if job else []
    if not all(part.isdigit() for part in parts):
        sys.exit(f"Couldn't understand job number: {job[0]}")
    try:
        return _wait(LogFollower(path), list(map(int, parts)), options)
    except BrokenPipeError:
        return 141
    except OSError as error:
        sys.exit(f"Couldn't open {path}: {error.strerror}")
    except ValueError as error:
        sys.exit(f"{path} is not a job event log: {error}")
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="surrogateescape")  # type: ignore[union-attr]
    sys.exit(main(sys.argv[1:]))
