"""The fixtures `simulated_pool` (docs/test-a-policy.md) and `live_pool` (docs/live-pool.md).

Every pytest run loads this file wherever the package is installed, so it imports the pool only on use.
"""

from __future__ import annotations

import os
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from matchmaker.output.files import AnyPath
    from matchmaker.pytest_plugin.keys import Settings
    from matchmaker.pytest_plugin.live import RunningPool
    from matchmaker.pytest_plugin.pool import SimulatedPool


class Pools:
    """Makes the pools of one test, and remembers them in case it fails."""

    def __init__(self, test_file: AnyPath) -> None:
        self._test_file = test_file
        self.made: list[SimulatedPool] = []

    def __call__(self, *config: AnyPath | Settings, **options: Any) -> SimulatedPool:
        from matchmaker.pytest_plugin.pool import SimulatedPool

        __tracebackhide__ = True
        self.made.append(SimulatedPool(self._test_file, *config, **options))
        return self.made[-1]


class LivePools:
    """Starts the pools of one test. The tools and the bindings speak to the latest."""

    def __init__(self, test_file: AnyPath, patch: pytest.MonkeyPatch) -> None:
        self._test_file, self._patch = test_file, patch
        self.made: list[RunningPool] = []

    def __call__(self, *config: AnyPath | Settings, **options: Any) -> RunningPool:
        __tracebackhide__ = True
        if os.name != "posix":
            pytest.skip("a live pool needs Linux or macOS")
        from matchmaker.pytest_plugin.live import RunningPool

        self.made.append(pool := RunningPool(self._test_file, *config, **options))
        pool.enter(self._patch)
        return pool


@pytest.fixture
def live_pool(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> Iterator[LivePools]:
    """Starts the pool of `matchmaker run`, whose jobs are real processes: `live_pool("pool.config")`."""
    pools = LivePools(request.path, monkeypatch)
    yield pools
    for pool in pools.made:
        pool.close()


@pytest.fixture
def simulated_pool(request: pytest.FixtureRequest) -> Pools:
    """Makes an HTCondor pool in virtual time: `simulated_pool("pool.config", settings={...}, seed=0)`."""
    return Pools(request.path)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    report = (yield).get_result()
    if not (report.failed and hasattr(report.longrepr, "addsection")):
        return
    fixtures = getattr(item, "funcargs", None) or {}
    if isinstance(live := fixtures.get("live_pool"), LivePools) and report.when != "teardown":
        for running in live.made:
            report.longrepr.addsection(*running.section())
    if isinstance(pools := fixtures.get("simulated_pool"), Pools):
        from matchmaker.pytest_plugin.account import section

        for pool in pools.made:
            report.longrepr.addsection(*section(pool))
