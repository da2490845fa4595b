"""Random damage to a good file, for tests that only our own errors come out of a reader."""

import re

ODD = [
    *(
        "",
        "-1",
        "0",
        "1e400",
        "nan",
        "inf",
        "9" * 30,
        "9" * 5000,
        "-0.5",
        "true",
        "\u0663",
        "\u00b2",
        "\0",
        "\udce9",
    ),
    *('"', '""', '"x"', "[]", "{}", "[[]]", "[{}]", "=", "\n", "\n\n", "...", "\\", "1979-05-27", "07:32:00"),
]


def damaged(text, rng):
    pieces = re.findall(r'"[^"\n]*"|[\w.-]+|\s+|.', text)
    for _ in range(rng.choice((1, 1, 2, 5))):
        place = rng.choice([index for index, piece in enumerate(pieces) if not piece.isspace()])
        pieces[place] = rng.choice(ODD if rng.random() < 0.7 else pieces)
    whole = "".join(pieces)
    return (whole[: rng.randrange(len(whole))] if rng.random() < 0.1 else whole).encode(
        errors="surrogateescape"
    )
