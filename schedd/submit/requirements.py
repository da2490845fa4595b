"""A job's Requirements: the user's own, then the clauses that condor_submit adds for what the job needs."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Final

from classad.config.text import split_list
from classad.references import reads
from classad.syntax.nodes import Expr, Logical, Node, Parentheses, unwrap
from classad.syntax.parser import parse
from classad.syntax.printer import name_text, unparse_old
from classad.values import NUMBER_TYPES, UNDEFINED, as_float, fold
from classad.vocabulary import GRID, JAVA, LOCAL, PARALLEL, VANILLA
from schedd.deferral import MATCH_WINDOW
from schedd.submit.job import JobBuilder
from schedd.submit.policy import DEFERRALS
from schedd.submit.program import image_kind, universe_of, url_scheme
from schedd.submit.resources import cuda_version
from schedd.submit.transfer import file_list

_OPSYS: Final = {"opsys", "opsysandver", "opsyslongname", "opsysshortname", "opsysname", "opsyslegacy"}
_ENCRYPTION: Final = (
    "EncryptInputFiles",
    "EncryptOutputFiles",
    "DontEncryptInputFiles",
    "DontEncryptOutputFiles",
)
_SAME_DOMAIN: Final = "(TARGET.FileSystemDomain == MY.FileSystemDomain)"


def requirements(job: JobBuilder) -> None:
    if job.text("MY.Requirements"):
        if job.text("requirements"):
            job.warn(
                "requirements-overridden", "+Requirements takes the place of this, and nothing is added to it"
            )
        return
    text = job.setting("APPEND_REQ_VANILLA" if universe_of(job) == VANILLA else "", "APPEND_REQUIREMENTS")
    added: list[Expr] = [Parentheses(job.parse(text))] if text else []
    job.source = ""
    text = job.text("requirements")
    own: list[Expr] = [Parentheses(job.parse(text))] if text else []
    source = job.source
    found = [reads(expr) for expr in own + added]
    if any("requirements" in names for part in found for names in (part.my, part.target, part.bare)):
        raise job.error(
            "the requirements refer to themselves", "write $(requirements) for their earlier value"
        )
    if universe_of(job) != GRID or fold(job.string("GridResource")).startswith("condor "):
        tested = {key for part in found for key in part.target | part.bare | part.my}
        added += [parse(clause, True) for clause in _clauses(job, tested)]
    job.submission.added_clauses |= dict.fromkeys(added)
    job.source, clauses = source, own + added
    job.set(
        "Requirements", Logical("&&", tuple(clauses)) if len(clauses) > 1 else clauses[0] if clauses else True
    )


def _clauses(job: JobBuilder, tested: set[str]) -> Iterator[str]:
    """`tested` holds the attributes that the user has named, even after `MY.`, which keeps clauses out."""
    yield from _platform(job, tested)
    yield from _sizes(job, tested)
    yield from _resources(job, tested)
    if job.flag("EncryptExecuteDirectory") and "encryptexecutedirectory" not in tested:
        yield "TARGET.HasEncryptExecuteDirectory"
    if universe_of(job) in (VANILLA, JAVA, PARALLEL):
        yield from _file_access(job, tested)
    if job.has(*DEFERRALS):
        if universe_of(job) != LOCAL:
            yield "TARGET.HasJobDeferral"
        job.default("ScheddInterval", job.parse(job.setting("SCHEDD_INTERVAL") or "300"))
        yield MATCH_WINDOW
    if job.flag("WantFTOnCheckpoint") and "hasselfcheckpointtransfers" not in tested:
        yield "TARGET.HasSelfCheckpointTransfers"
    if text := job.string("CUDAVersion"):
        job.text("cuda_version")
        if (version := cuda_version(text, 1)) is None:
            raise job.error("a CUDA version is written as 12 or 12.1")
        job.set("CUDAVersion", version)
        yield "CUDAVersion <= TARGET.CUDAMaxSupportedVersion"
    if job.flag("OCUWanted"):
        yield "TARGET.OCU =?= true"


def _platform(job: JobBuilder, tested: set[str]) -> Iterator[str]:
    if universe_of(job) == JAVA:
        yield "TARGET.HasJava"
        return
    if "arch" not in tested:
        yield f"(TARGET.Arch == {unparse_old(job.setting('ARCH'))})"
    if job.has("WantDocker") and job.text("docker_image", "DockerImage"):
        yield "TARGET.HasDocker"
        if job.string("DockerNetworkType") not in ("", "host", "none", "nat"):
            yield "StringListMember(My.DockerNetworkType, TARGET.DockerNetworks)"
    elif job.has("WantContainer") and job.text(
        "container_image", "ContainerImage", "docker_image", "DockerImage"
    ):
        yield "TARGET.HasContainer"
        kind = "DockerImage" if job.has("DockerImage") else image_kind(job.string("ContainerImage"))
        yield f"TARGET.Has{kind.replace('DockerImage', 'DockerURL')}"
    elif not tested & _OPSYS:
        yield f"(TARGET.OpSys == {unparse_old(job.setting('OPSYS'))})"


def _is_given(request: Expr | None) -> bool:
    return request is not None


def _may_exceed(least: int, request: Expr | None) -> bool:
    if request is None:
        return False
    value = unwrap(request)
    return isinstance(value, Node) or type(value) not in NUMBER_TYPES or as_float(value) > least


def _sizes(job: JobBuilder, tested: set[str]) -> Iterator[str]:
    has_request = job.test("RequestDisk", _is_given)
    if job.test("RequestDisk", partial(_may_exceed, 0)) or (has_request and "disk" in tested):
        yield "(TARGET.Disk >= RequestDisk)"
    elif not has_request and "disk" not in tested:
        yield "(TARGET.Disk >= DiskUsage)"
    if job.test("RequestMemory", partial(_may_exceed, 1)):
        yield "(TARGET.Memory >= RequestMemory)"
    if _may_exceed(1, job.get("RequestCpus")) and "cpus" not in tested and universe_of(job) != GRID:
        yield "(TARGET.Cpus >= RequestCpus)"


def _resources(job: JobBuilder, tested: set[str]) -> Iterator[str]:
    """Every attribute named Request<something> asks for a resource, even `+RequestedHours`."""
    candidates = {"requestgpus"}
    if job.config.boolean("SUBMIT_GENERATE_CUSTOM_RESOURCE_REQUIREMENTS"):
        commands = [key.removeprefix("my.").replace("request_", "request", 1) for key in job.commands.spelt]
        candidates |= {key for key in (*job.attrs, *job.base, *commands) if key.startswith("request")}
    for key in sorted(candidates - {"requestcpus", "requestdisk", "requestmemory"}):
        request = job.submission.names.get(key, key)
        tag = request[len("Request") :]
        if not job.has(key) or len(tag) < 2 or tag[0] == "_" or fold(tag) in tested:
            continue
        value, request, offer = job.value(key), name_text(request), f"TARGET.{name_text(tag)}"
        if type(value) is str and value:
            yield f"regexp({request}, {offer})"
        elif value is UNDEFINED or (type(value) in (int, float) and as_float(value) > 0):
            if job.has(f"Require{tag}"):
                offer = (
                    f"countMatches(MY.{name_text('Require' + tag)}, TARGET.{name_text('Available' + tag)})"
                )
            yield f"({offer} >= {request})"


def _file_access(job: JobBuilder, tested: set[str]) -> Iterator[str]:
    should, domain_tested = job.string("ShouldTransferFiles").upper(), "filesystemdomain" in tested
    if should == "NO":
        if not domain_tested:
            yield _SAME_DOMAIN
    elif not tested & {"hasfiletransfer", "hasjobtransferplugins"}:
        transfer = f"({' && '.join(_transfer(job, tested))})"
        yield transfer if should == "YES" or domain_tested else f"({_SAME_DOMAIN} || {transfer})"


def _transfer(job: JobBuilder, tested: set[str]) -> Iterator[str]:
    yield "TARGET.HasJobTransferPlugins" if job.string("TransferPlugins") else "TARGET.HasFileTransfer"
    if job.has(*_ENCRYPTION) and "hasperfileencryption" not in tested:
        yield "TARGET.HasPerFileEncryption"
    on_success = job.string("WhenToTransferOutput").upper() == "ON_SUCCESS"
    if on_success or job.has("TransferCheckpoint") or job.flag("PreserveRelativePaths"):
        yield 'versioncmp(split(TARGET.CondorVersion)[1], "8.9.7") >= 0'
    if job.flag("RequireCommonFilesTransfer"):
        yield "TARGET.HasCommonFilesTransfer >= 2"
    if "hasfiletransferpluginmethods" not in tested:
        for method in file_list(job.string("WantTransferPluginMethods")):
            yield f"stringListIMember({unparse_old(method)}, TARGET.HasFileTransferPluginMethods)"


def plugin_methods(job: JobBuilder) -> None:
    """The kinds of URL that the job moves, less those for which it brings its own plugin."""
    own = job.text("requirements")
    tested = reads(job.parse(own)) if own else reads(True)
    if (
        universe_of(job) not in (VANILLA, JAVA, PARALLEL)
        or job.string("ShouldTransferFiles") == "NO"
        or job.text("MY.Requirements")
        or (tested.bare | tested.target | tested.my) & {"hasfiletransfer", "hasjobtransferplugins"}
    ):
        return
    plugins = file_list(job.string("TransferPlugins"), ";")
    brought = {fold(method) for plugin in plugins for method in split_list(plugin.partition("=")[0])}
    remaps = [remap.partition("=")[2].strip() for remap in job.string("TransferOutputRemaps").split(";")]
    places = [*file_list(job.string("TransferInput")), job.string("OutputDestination"), *remaps]
    methods = {fold(method): method for method in map(url_scheme, reversed(places)) if method}
    wanted = sorted(methods.keys() - brought)
    job.text("transfer_input_files", "output_destination", "transfer_output_remaps")
    signed = {"s3", "gs"}.intersection(wanted) and job.config.boolean("SIGN_S3_URLS", True)
    if signed and not (job.has("EC2AccessKeyId") and job.has("EC2SecretAccessKey")):
        raise job.error("s3 and gs URLs need aws_access_key_id_file and aws_secret_access_key_file")
    if wanted:
        job.set("WantTransferPluginMethods", ",".join(methods[key] for key in wanted))
