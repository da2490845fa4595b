import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from classad.config.text import Text
from classad.formats.files import read_ads
from classad.syntax.parser import parse
from matchmaker.lint import CODES, lint
from matchmaker.lint.written import Role, Written

HERE = Path(__file__).parent
POOL = HERE.parents[1] / "recorded" / "field-cases" / "unquoted-attribute"
CASES = re.findall(r"(?ms)^=== (.*?):(.*?)\n(.*?)(?=^=== |\Z)", (HERE / "cases.txt").read_text("utf-8"))


@pytest.mark.parametrize(("title", "wanted", "text"), CASES, ids=[case[0] for case in CASES])
def test_case(title, wanted, text, tmp_path):
    (path := tmp_path / "file").write_text(text, "utf-8")
    pool = {kind: read_ads(POOL / f"{kind}.ads") for kind in ("slots", "jobs") if "[pool]" in title}
    found = lint([path], **pool)
    assert [f"{each.location.line}:{each.code}" for each in found] == wanted.split(), "\n".join(
        map(str, found)
    )
    assert all(each.fix and each.severity == CODES[each.code].severity for each in found)


def test_every_code_has_a_case():
    shown = {word.partition(":")[2] for _, wanted, _ in CASES for word in wanted.split()}
    assert CODES.keys() - shown == {"byte-order-mark", "overridden", "overwrites", "submit-requirement"}


FORMS = ("({})", "{} && {}", "- {}", "{} ? {} : {}", "{} ? : {}", "({}) ?: ({})", "f({}; {},)", "{{{}, {},}}")
FORMS += ("({}).b", "({})[{}]", "[a = {}; b = [c = 1]]", "{} * {}", "{} is {}")
EXPRESSIONS = st.recursive(
    st.sampled_from(["a", "-1", ".b", '"x)"', "f()", "{}", "MY.c", 'relTime("1:00")']),
    lambda inner: st.builds(str.format, st.sampled_from(FORMS), inner, inner, inner),
    max_leaves=12,
)


@settings(max_examples=100)
@given(EXPRESSIONS)
def test_each_part_is_at_its_own_text(text):
    written = Written("X", Text.line("file", 1, text), parse(text, True), Role())
    for part in written.parts:
        assert parse(written.of(part).text, True) == part.expr
