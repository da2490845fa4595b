"""The `simulated_pool` fixture (docs/test-a-policy.md).

Every pytest run loads this file wherever the package is installed, so it imports the pool only on use.
"""

from __future__ import annotations

from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from matchmaker.output.files import AnyPath
    from matchmaker.pytest_plugin.pool import SimulatedPool


class Pools:
    """Makes the pools of one test, and remembers them in case it fails."""

    def __init__(self, test_file: AnyPath) -> None:
        self._test_file = test_file
        self.made: list[SimulatedPool] = []

    def __call__(self, *config: AnyPath, **options: Any) -> SimulatedPool:
        from matchmaker.pytest_plugin.pool import SimulatedPool

        __tracebackhide__ = True
        self.made.append(SimulatedPool(self._test_file, *config, **options))
        return self.made[-1]


@pytest.fixture
def simulated_pool(request: pytest.FixtureRequest) -> Pools:
    """Makes an HTCondor pool in virtual time: `simulated_pool("pool.config", settings={...}, seed=0)`."""
    return Pools(request.path)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    report = (yield).get_result()
    pools = (getattr(item, "funcargs", None) or {}).get("simulated_pool")
    if report.failed and isinstance(pools, Pools) and hasattr(report.longrepr, "addsection"):
        from matchmaker.pytest_plugin.account import section

        for pool in pools.made:
            report.longrepr.addsection(*section(pool))
