"""`ClassAd`, `ExprTree` and version 1's builders."""

import copy
import pickle
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta, timezone

import pytest

import classad
from classad import Attribute, ClassAd, ExprTree, Function, Literal, Value
from classad.ad import Ad

AD = r"""[ a = 1; Bb = a + X; n = [p = a; q = zz; r = p]; l = {a, y, {2.5}}; S = "é\""; u = undefined;
    k = TARGET.u + MY.a; t = absTime("2024-03-01T12:00:00+01:00"); Requirements = TARGET.a == 1 ]"""
PROGRAMS = """
list(ad), len(ad), "BB" in ad, ad.get("nothing"), dict(ad)
str(ad), ad.printOld(), ad.formatJson(), c.ClassAd().printOld(), c.ClassAd().printJson()
ad.eval("bb"), ad.eval("l"), ad.eval("n"), ad["n"].eval("p"), ad.lookup("a"), type(ad.lookup("a")).__name__
ad.pop("A"), ad.setdefault("New", [None, b"x", (1, 2), {"k": c.Value.Error}]), ad.update(BB=2.0), ad
ad.matches(c.ClassAd(text)), c.ClassAd().matches(ad), ad.matches(c.ClassAd())
ad.symmetricMatch(c.ClassAd(text))
ad == c.ClassAd(text), c.ClassAd("[a=1;b=2]") == c.ClassAd("[B=2;A=1]"), ad == dict(ad)
[E(x) == E(y) for x, y in [("a", "A"), ("1", "1.0"), ("1", "true"), ("0.0", "-0.0"), ("[a=1]", "[A=1]")]]
E(), E(5), E(E("a")), E("k").eval(ad, c.ClassAd({"u": 4})), E("TARGET.a").eval(target=ad), bool(E("false"))
E("{a, 1}").simplify(ad), E("n").simplify(scope=ad), E("t").simplify(ad), E("relTime(5)").eval()
ad.flatten(E("a + 1")), ad.flatten(E("Z * 1024 * 1024")), ad.flatten(E("{a, z}"))
[ad.externalRefs(E(x)) for x in ["bb", "n", "n.q", "l[0]", "k", "MY.zz", "x.y.z", ".zz", "Z + y + X + x"]]
[ad.internalRefs(E(x)) for x in ["bb + A", "n", "n.q", "n.r", "l", "k", "my.Bb", "[u = v; z = a]"]]
c.quote("é'\\n"), c.unquote(c.quote('"')), list(c.Parser), list(c.Value)
ad["nothing"]
ad.eval("nothing")
ad.__delitem__("nothing")
ad[5]
5 in ad
c.ClassAd(5)
c.ClassAd("a = 1")
E("1 +")
E("a").eval({})
ad.matches({})
ad.flatten("a")
ad.__setitem__("a", object())
ad.__setitem__("", 1)
hash(ad)
c.unquote("5")
c.parseNext("a = (\\nb = 1\\n\\nc = 1")
""".strip().split("\n")


@pytest.mark.parametrize("program", PROGRAMS, ids=range(len(PROGRAMS)))
def test_a_program_does_what_it_does_with_classad2(program, classad2):
    def run(library):
        return repr(
            eval(program, {"c": library, "E": library.ExprTree, "ad": library.ClassAd(AD), "text": AD})
        )

    try:
        expected = run(classad2)
    except Exception as error:
        with pytest.raises(getattr(classad, type(error).__name__, type(error))):
            run(classad)
    else:
        assert run(classad) == expected


def test_it_has_every_name_of_classad2(classad2):
    assert {name for name in dir(classad2) if name[0] != "_"} - set(dir(classad)) == {"classad2_impl"}
    for kind in ("ClassAd", "ExprTree"):
        public = {name for name in dir(getattr(classad2, kind)) if name[0] != "_"}
        assert public <= set(dir(getattr(classad, kind)))


def test_every_exported_name_is_ours():
    assert all(getattr(classad, name).__module__.startswith("classad.") for name in classad.__all__)


def test_evaluating_loads_no_heavy_library():
    code = (
        "import classad, sys; classad.ExprTree('1 + 1').eval(); print({'numpy', 'rich'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_undefined_and_error_are_false():
    assert not ExprTree("nothing").eval() and not ExprTree("1 / 0").eval()


def test_an_expression_evaluates_in_the_ad_that_it_came_from():
    ad = ClassAd("[a = 1; b = a + 1; l = {a}]")
    expr = ad["b"]
    ad["a"] = 5
    assert (expr.eval(), expr.eval(ClassAd({"a": 0})), ad["l"][0].eval(), ad.eval("l")[0].eval()) == (
        6,
        1,
        5,
        5,
    )


def test_changes_reach_no_other_holder():
    inner = Ad({"a": 1}, {"b": 2})
    ad = ClassAd.wrap(inner)
    ad["a"] = 10
    seen, twin = ad.inner, copy.copy(ad)
    del ad["b"]
    twin["c"] = 3
    assert (inner.flat(), seen.flat()) == ({"a": 1, "b": 2}, {"a": 10, "b": 2})
    assert (dict(ad), dict(twin)) == ({"a": 10}, {"a": 10, "b": 2, "c": 3})


def test_pickling_and_hashing():
    ad = ClassAd(AD)
    ad["exact"] = 0.1 + 0.2
    again, expr = pickle.loads(pickle.dumps((ad, ad["k"])))
    assert again == ad and list(again) == list(ad)
    assert expr.eval(target=ClassAd({"u": 1})) == 2
    assert len({ExprTree("a+1"), ExprTree("a + 1"), Attribute("a") + 1, ExprTree("1"), ExprTree("true")}) == 3


def test_times_keep_their_instant():
    moment = datetime(2020, 1, 1, tzinfo=timezone(timedelta(hours=2)))
    ad = ClassAd({"aware": moment, "naive": datetime.fromtimestamp(10**9)})
    assert (ad["aware"], ad["aware"].tzinfo, ad["naive"].timestamp()) == (moment, UTC, 10**9)
    assert int(time.time()) <= ExprTree("time()").eval() <= time.time()


def test_values_that_no_ad_can_hold():
    endless = []
    endless.append(endless)
    for value in (2**63, "a\0b", "\ud800", endless):
        with pytest.raises(classad.ClassAdValueError):
            ClassAd({"a": value})


def test_errors_explain_themselves():
    with pytest.raises(SyntaxError, match="expected a value after") as caught:
        ExprTree("1 +")
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    assert classad.lastError() == "expected a value after '+'"
    ad = ClassAd("[x = y; y = x + z]")
    assert ad.eval("x") is Value.Error
    assert "x -> y -> x" in classad.lastError()
    assert (ad.externalRefs(ad["x"]), ad.externalRefs(ExprTree("1"))) == (["z"], [])


def test_builders():
    expr = (
        ((Attribute("a") + 1) * 2 >= 4)
        .and_(Function("isUndefined", Attribute("b")))
        .or_(Literal("x").is_(None))
    )
    assert repr(expr) == '(a + 1) * 2 >= 4 && isUndefined(b) || "x" is undefined'
    assert expr.eval(ClassAd({"a": 1})) is True
    assert (1 - Attribute("a") == 0).sameAs(ExprTree("1 - a == 0"))
    assert Literal(ExprTree("1 + 1")).sameAs(ExprTree("2"))
    assert Literal(2) > 1 and not Literal(2) > 3
    assert Attribute("a") == Attribute("a") and Attribute("a") != Attribute("b")
    assert (int(ExprTree('"34"')), float(ExprTree("1 + 2"))) == (34, 3.0)
    with pytest.raises(ValueError):
        int(ExprTree("nothing"))


def test_a_registered_function():
    classad.register(lambda items, state: [*items, state["a"]], "withOwnA")
    assert ExprTree("WITHOWNA({1})[1] + 1").eval(ClassAd({"a": 7})) == 8
    with pytest.raises(KeyError):
        ExprTree("withOwnA({})").eval()
