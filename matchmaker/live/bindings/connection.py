"""The client's end of the pool's socket. Run as a script, it is every `condor_*` stand-in.

Scripts call the tools in loops, so this imports next to nothing, and the pool does all the work.
One connection carries one request and its reply, each as fields with a NUL between them:

    request:  folder, "tty" or "", N, N words, M, M variables, then "" or "+" and a file's content
    reply:    verb, standard error, standard output

The verb is an exit status; or "read", to ask again with the file that the last field names (only the
client can open `-` or `/dev/fd/63`); or "exec", for the client to become the command in the last field.
"""

import _socket
import os
import sys

POOL_VARIABLE = "MATCHMAKER_POOL"  # names the pool's folder
SOCKET = "socket"
MAX_REQUEST = 32 * 2**20  # bytes
TOO_LARGE = f"a request to the pool can have at most {MAX_REQUEST >> 20} MiB"


def ask(
    folder: str, words: "list[str]", attached: bytes = b"", with_environment: bool = True
) -> "list[bytes]":
    variables = [b"=".join(pair) for pair in os.environb.items()] if with_environment else []
    try:
        here = os.getcwdb()
    except FileNotFoundError:  # condor_q works in a folder that has been deleted
        here = b"/"
    fields = [here, b"tty" if os.isatty(1) else b"", b"%d" % len(words), *map(os.fsencode, words)]
    request = b"\0".join([*fields, b"%d" % len(variables), *variables, attached])
    if len(request) > MAX_REQUEST:
        return [b"1", f"ERROR: {TOO_LARGE}\n".encode(), b""]
    peer = _socket.socket(_socket.AF_UNIX)
    try:
        peer.connect(os.path.join(folder, SOCKET))
        peer.sendall(request)
        peer.shutdown(_socket.SHUT_WR)
        reply = b"".join(iter(lambda: peer.recv(2**20), b"")).split(b"\0", 2)
    except OSError:
        reply = []
    finally:
        peer.close()
    return reply if len(reply) == 3 else [b"1", b"ERROR: the pool of `matchmaker run` has ended\n", b""]


def _attachment(path: bytes) -> bytes:
    try:
        with open(0 if path == b"-" else path, "rb") as file:
            return b"+" + file.read(MAX_REQUEST)
    except OSError as error:
        sys.exit(f"\nERROR: Failed to open command file ({os.fsdecode(path)}) ({error.strerror})")


def main(folder: str, *words: str) -> int:
    verb, errors, output = ask(folder, list(words))
    if verb == b"read":
        verb, errors, output = ask(folder, list(words), _attachment(output))
    if verb == b"exec":
        os.execv(output.split(b"\0")[0], output.split(b"\0"))
    try:
        for descriptor, text in ((1, output), (2, errors)):
            rest = memoryview(text)
            while rest:
                rest = rest[os.write(descriptor, rest) :]
    except OSError:  # such as `| head`
        return 141
    return int(verb)


if __name__ == "__main__":
    try:
        os._exit(main(*sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
