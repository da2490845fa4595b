import pytest
from hypothesis import given, settings

from classad.evaluate import Env, evaluate
from classad.partial import MAX_INLINED, flatten, partial
from classad.syntax.nodes import walk
from classad.syntax.parser import parse
from classad.syntax.printer import unparse, unparse_old
from classad.values import ERROR, LITERAL_TYPES
from tests.classad.small_policies import ad, ads, expressions

SLOT = ad(
    Memory=4096,
    Cpus=2,
    Start="TARGET.Owner == Boss && Cpus > 1",
    Boss='"ann"',
    Free='{"a", "b"}',
    Loop="Loop",
)


@pytest.mark.parametrize(
    ("text", "filled"),
    [
        ("RequestMemory <= Memory / Cpus", "RequestMemory <= 2048"),
        ("START && MY.Cpus > 0", 'TARGET.Owner == "ann"'),
        ("Cpus > 4 && TARGET.x", "false"),
        ("TARGET.x && Cpus > 4 && y", "TARGET.x && false"),
        ("Cpus > 1 && x", "true && x"),
        ("ifThenElse(Cpus > 1, x, y)", "x"),
        ("member(Owner, Free)", 'member(Owner,{ "a","b" })'),
        ("time() > Cpus && random(Cpus) < 1", "time() > 2 && random(2) < 1"),
        ("MY.Absent ?: x", "x"),
        ("isError(Loop)", "isError(Loop)"),
    ],
)
def test_fills_in_what_the_ad_knows(text, filled):
    assert unparse_old(partial(parse(text), SLOT, None, Env())) == filled


@settings(max_examples=150)
@given(expressions, ads, ads)
def test_keeps_the_value(expr, my, target):
    wanted = evaluate(expr, my, target, Env(now=7))
    for known in (None, target):
        value = evaluate(partial(expr, my, known, Env(now=1)), my, target, Env(now=7))
        assert type(value) is type(wanted)
        assert type(value) not in LITERAL_TYPES or unparse(value) == unparse(wanted)


def test_a_chain_that_doubles_stays_small():
    chain = ad(a0="TARGET.x", **{f"a{n + 1}": f"a{n} + a{n}" for n in range(40)})
    filled = partial(parse("a40"), chain, None, Env())
    assert len(list(walk(filled))) <= MAX_INLINED
    assert evaluate(filled, chain, ad(x=1), Env()) == 2**40
    assert unparse(flatten(parse("a40"), chain, Env())) == "a40"


def test_flatten_gives_error_for_a_cycle():
    assert flatten(parse("Loop + x"), SLOT, Env()) is ERROR


KNOWN = '[a=1; b=a+x; l={1,a,x}; m={1,2}; n=[p=1;q=y]; s="hi"; u=undefined; t=true]'
FLATTENED = """x*1024*1024; x+1; 1+x+2; x+y+1; (x+1)*2; x*2+1; (x); (a); (x+1)+2; b; b+1; l; m; {a,x}
member(a,m); n; n.p; n.q; m[0]; [z=a]; [z=1;w=z].z; x&&false; x&&true; true&&x; x||false; x||0
x||true; x&&y&&t; x&&u; x&&5; x&&0; t?x:y; x?a:y; u?x:y; s?x:y; ifThenElse(t,x,y)
ifThenElse(t,a,2); foo(x); x?:a; a?:x; u?:x; u?:a; MY.a; MY.x; TARGET.x>a; -x; -a; eval("x")
isUndefined(x); strcat(s,x); x|1; MY; x.y; a.y; x[a]; s+x; x&&error; x-a-a; x>a&&y<2*a||z
x+a+y+a; 2*x+y"""


@pytest.mark.parametrize("text", FLATTENED.replace("\n", "; ").split("; "))
def test_flatten_is_htcondors(text, classad2):
    theirs = classad2.ClassAd()
    theirs["result"] = classad2.ClassAd(KNOWN).flatten(classad2.ExprTree(text))
    ours = flatten(parse(text), evaluate(parse(KNOWN), ad(), None, Env()), Env())
    assert f"[ result = {unparse(ours)} ]" == repr(theirs)


def test_a_large_attribute_that_is_used_often_stays_a_name():
    my = ad(Large=" + ".join(["TARGET.x"] * 300), Small=1)
    filled = partial(parse(" || ".join(["Large > Small"] * 100)), my, None, Env())
    assert unparse(filled) == " || ".join(["Large > 1"] * 100)
