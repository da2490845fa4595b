"""What a job really does once it runs. No policy can see this."""

from __future__ import annotations

from attrs import frozen

from classad.syntax.nodes import Expr


@frozen
class Behaviour:
    """Each field is a number, or an expression that is evaluated once in the job's ad."""

    runtime: Expr  # seconds of unsuspended running that each attempt needs
    exit_code: Expr = 0
    vacate_delay: Expr = 0  # seconds from the soft kill signal to the exit
    memory: Expr = 0  # MiB in use
