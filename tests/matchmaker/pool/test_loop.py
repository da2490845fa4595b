"""The loop does things in order of time, phase, turn and asking."""

from hypothesis import given
from hypothesis import strategies as st

from matchmaker.pool.loop import EXIT, SAMPLE, Loop

times = st.sampled_from([0, 1, 255, 256, 257, 511, 512, 10**6]) | st.integers(0, 2000)


@given(st.lists(st.tuples(times, st.integers(0, EXIT), st.integers(0, 2))), times)
def test_calls_come_in_order_however_far_apart(calls, pause):
    loop, done = Loop(0), []
    numbered = [(*call, number) for number, call in enumerate(calls)]
    for call in numbered:
        loop.call(call[0], call[1], done.append, call, call[2])
    loop.run_until(pause, lambda: None)
    assert done == sorted(call for call in numbered if call[0] <= pause)
    loop.run_until(10**6, lambda: None)
    assert done == sorted(numbered)


def test_the_last_call_may_ask_for_more_at_the_same_instant():
    loop, done = Loop(0), []
    loop.call(5, EXIT, lambda _: loop.call(5, SAMPLE, done.append, "next"), None)
    loop.call(900, EXIT, done.append, "later")
    loop.run_until(900, lambda: None)
    assert done == ["next", "later"]
