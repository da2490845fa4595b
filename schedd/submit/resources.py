"""Requests for cores, memory, disk, GPUs and custom resources, and the retries that raise a request."""

from __future__ import annotations

import re
from itertools import pairwise
from typing import Final

from classad.ad import Ad
from classad.config.text import split_list
from classad.evaluate import Env, evaluate
from classad.references import reads
from classad.syntax import nodes
from classad.syntax.nodes import Expr
from classad.syntax.parser import parse
from classad.syntax.printer import unparse_old
from classad.values import as_int, fold
from classad.vocabulary import JOB_OUT_OF_RESOURCES, STARTD_HELD_JOB
from schedd.submit.job import JobBuilder

KIB, MIB = 1024, 1024**2
STANDARD: Final = ("request_cpus", "request_gpus", "request_memory", "request_disk")
# Not custom resources, and not commands either.
MISSPELT: Final = ("request_cpu", "request_gpu", "request_gpu_memory", "request_gpus_memory")

_SIZE: Final = re.compile(r"(?ai)\s*([-+]?\d{1,15}|(?=\.\d))(?:\.(\d{0,3})\d*)?\s*(?:([kmgt])b?)?\s*")
_GPU_LIMITS: Final = (
    ("GPUsMinCapability", "Capability", ">="),
    ("GPUsMaxCapability", "Capability", "<="),
    ("GPUsMinMemory", "GlobalMemoryMb", ">="),
    ("GPUsMinRuntime", "MaxSupportedVersion", ">="),
)


def size(text: str, unit: int) -> int | None:
    """A size such as `1.5 GB` in that unit, rounded up. Only three decimals count."""
    found = _SIZE.fullmatch(text)
    if not found:
        return None
    if found.lastindex == 1 and 0 < int(found[1]) < 2**30:
        return int(found[1])
    scale = 1024 ** ("kmgt".index(found[3].lower()) + 1) if found[3] else unit
    fraction = sum(int(digit) / 10**place for place, digit in enumerate(found[2] or "", 1))
    return as_int(as_int((int(found[1] or 0) + fraction) * scale + unit - 1) / unit)


def _requested_size(job: JobBuilder, text: str, unit: int) -> int | None:
    amount = size(text, unit)
    policy = job.config.text("SUBMIT_REQUEST_MISSING_UNITS")
    if amount is not None and policy and not re.search(r"[A-Za-z]", text):
        message = f"this size has no unit, and so is in {'MiB' if unit == MIB else 'KiB'}"
        if fold(policy) == "error":
            raise job.error(message, "add K, M or G, as SUBMIT_REQUEST_MISSING_UNITS demands")
        job.warn("missing-unit", message)
    return amount


def _request(job: JobBuilder, resource: str) -> str:
    name = f"Request{resource}"
    text = job.text(f"request_{resource}", name)
    if not (text or job.has(name) or fold(job.string("GridResource")).startswith("batch")):
        text = job.setting(f"JOB_DEFAULT_{name}")
    return "" if fold(text) == "undefined" else text


def cpus(job: JobBuilder) -> None:
    if text := _request(job, "Cpus"):
        job.set("RequestCpus", job.parse(text))


def _sized(job: JobBuilder, resource: str, unit: int) -> bool:
    """Set a request, and say whether it is a lone size. Sizes after a comma are for retries."""
    text = _request(job, resource)
    first, _, later = text.partition(",")
    amount = _requested_size(job, first, unit)
    if text:
        job.set(f"Request{resource}", job.parse(text) if amount is None else amount)
    if amount is not None and later:
        _retry_with(job, f"Request{resource}", _ladder(job, later, unit))
    return amount is not None and not later


def disk(job: JobBuilder) -> None:
    _sized(job, "Disk", KIB)


def memory(job: JobBuilder) -> None:
    if not _sized(job, "Memory", MIB):
        return
    if listed := job.text("retry_request_memory"):
        _retry_with(job, "RequestMemory", _ladder(job, listed, MIB))
        return
    ceiling = _ladder(job, job.text("retry_request_memory_max"), MIB)
    increase = job.text("retry_request_memory_increase")
    if not increase or len(ceiling) > 1:
        _retry_with(job, "RequestMemory", ceiling)
        return
    step = _requested_size(job, increase, MIB)
    following = job.parse(increase) if step is None else parse(f"RequestMemory + {step}")
    if "requestmemory" not in reads(following).bare | reads(following).my or (step is not None and step <= 0):
        raise job.error("expected a size above 0, or an expression of RequestMemory")
    if ceiling:
        job.set("MaxRequestMemory", ceiling[0])
        job.set("NextRequestMemory", following)
        _on_evict(job, "RequestMemory", ["EVALSET RequestMemory MIN({NextRequestMemory, MaxRequestMemory})"])
    else:
        once = evaluate(following, Ad({"requestmemory": job.get("RequestMemory") or 0}), None, Env())
        _retry_with(job, "RequestMemory", [as_int(once)])


def _ladder(job: JobBuilder, text: str, unit: int) -> list[Expr]:
    """Rising sizes, of which the last may be an expression."""
    if not text:
        return []
    sizes: list[int] = []
    while (amount := _requested_size(job, text.partition(",")[0], unit)) is not None:
        sizes.append(amount)
        text = text.partition(",")[2]
    if any(later <= earlier for earlier, later in pairwise(sizes)):
        raise job.error("each size must be larger than the one before")
    return [*sizes, job.parse(text)] if text.strip() else [*sizes]


def _retry_with(job: JobBuilder, name: str, ladder: list[Expr]) -> None:
    if len(ladder) > 1:
        job.set(f"Retry{name}", nodes.List(tuple(ladder)))
        index = f"Retry{name}Index"
        rules = [f"EVALSET {name} Retry{name}[{index}?:0]"]
        _on_evict(job, name, [*rules, f"EVALSET {index} MIN({{size(Retry{name})-1, ({index}?:0)+1}})"])
    elif ladder:
        _on_evict(
            job, name, [f"{'SET' if type(ladder[0]) is int else 'EVALSET'} {name} {unparse_old(ladder[0])}"]
        )


def _on_evict(job: JobBuilder, name: str, rules: list[str]) -> None:
    """The transform that the schedd applies to a job evicted for using more than it asked for."""
    subcode = 102 if name == "RequestMemory" else 104
    when = job.config.text(f"ON_EVICT_CHECK_{name}_REQUIREMENTS") or (
        f"(VacateReasonCode=={STARTD_HELD_JOB} || VacateReasonCode == {JOB_OUT_OF_RESOURCES})"
        f" && VacateReasonSubCode == {subcode}"
    )
    job.set(f"TransformBody_{name}", "\x1e".join([f"REQUIREMENTS {when}", *rules]))
    job.set("TransformOnEvict", " ".join(dict.fromkeys([*job.string("TransformOnEvict").split(), name])))


def own_evict_checks(job: JobBuilder) -> None:
    """Transforms that the user writes for the same purpose."""
    tags = split_list(job.text("on_evict_checks", "TransformOnEvict"))
    bodies = {tag: job.text(f"transform_body_{tag}", f"TransformBody_{tag}") for tag in tags}
    for tag, body in bodies.items():
        if body:
            job.set(f"TransformBody_{tag}", body.replace("\n", "\x1e"))
    if tags:
        job.set("TransformOnEvict", " ".join(filter(bodies.get, tags)))


def gpus(job: JobBuilder) -> None:
    if text := _request(job, "GPUs"):
        job.set("RequestGPUs", job.parse(text))
    if not job.has("RequestGPUs"):
        return
    job.copy_expr("RequireGPUs", "require_gpus")
    job.copy_expr("GPUsMinCapability", "gpus_minimum_capability")
    job.copy_expr("GPUsMaxCapability", "gpus_maximum_capability")
    if text := job.text("gpus_minimum_memory", "GPUsMinMemory"):
        amount = _requested_size(job, text, MIB)
        job.set("GPUsMinMemory", job.parse(text) if amount is None else amount)
    if text := job.text("gpus_minimum_runtime", "GPUsMinRuntime"):
        version = cuda_version(text, 10)
        job.set("GPUsMinRuntime", job.parse(text) if version is None else version)


def cuda_version(text: str, minor_weight: int) -> int | None:
    found = re.fullmatch(r"(?a)(\d{1,9})(?:\.(\d{1,2}))?", text)
    if found and not found[2] and int(found[1]) > 1000:
        return int(found[1])
    return int(found[1]) * 1000 + int(found[2] or 0) * minor_weight if found else None


def gpu_constraint(job: JobBuilder) -> None:
    """Each limit joins RequireGPUs, unless that already tests the property."""
    if not job.has("RequestGPUs"):
        return
    own = job.get("RequireGPUs")
    tested = reads(own).bare | reads(own).my if own is not None else frozenset()
    clauses = [
        f"{trait} {operator} {limit}"
        for limit, trait, operator in _GPU_LIMITS
        if job.has(limit) and fold(trait) not in tested
    ]
    if clauses:
        job.source = job.origins.get("requiregpus") or job.origins.get(fold(clauses[0].split()[-1]), "")
        job.set(
            "RequireGPUs",
            parse(" && ".join([*([] if own is None else [operand(own, "&&")]), *clauses]), True),
        )


def operand(expr: Expr, operator: str) -> str:
    """An expression's text, in parentheses only if `&&` or `||` binds tighter than it does."""
    looser = type(expr) is nodes.Conditional or (
        type(expr) is nodes.Logical and (expr.operator, operator) == ("||", "&&")
    )
    return unparse_old(nodes.Parentheses(expr) if looser else expr)


def custom(name: str, job: JobBuilder) -> None:
    if text := job.text(name):
        job.set(f"Request{name[len('request_') :]}", job.parse(text))
