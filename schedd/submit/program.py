"""What a job runs, and where: its universe, folder, executable, image and standard streams."""

from __future__ import annotations

import os
import posixpath
import re
from typing import Final

from classad.config.text import SPACE, split_list
from classad.diagnostics import did_you_mean
from classad.values import as_int, fold
from classad.vocabulary import GRID, JAVA, LOCAL, PARALLEL, SCHEDULER, VANILLA
from schedd.submit.job import JobBuilder, Step

_UNIVERSES: Final = {
    "vanilla": VANILLA,
    "docker": VANILLA,
    "container": VANILLA,
    "scheduler": SCHEDULER,
    "grid": GRID,
    "java": JAVA,
    "parallel": PARALLEL,
    "local": LOCAL,
}
_URL: Final = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://.")


def url_scheme(text: str) -> str:
    """What picks a URL's transfer plugin; nothing for a path."""
    found = _URL.match(text)
    return re.split(r"[+.-]", found[1])[-1] if found else ""


def unquote(text: str) -> str:
    text = text.strip(SPACE)
    return text[1:-1] if text.startswith('"') and text.endswith('"') else text


def full_path(folder: str, name: str) -> str:
    """Job ads describe a Linux pool, whatever the host."""
    path = posixpath.join(folder, name)
    return re.sub(r"/{2,}", "/", path) if "//" in path else path


def size_kib(job: JobBuilder, name: str) -> int:
    """The size of a file that the job names, or 0 if it is not at hand."""
    submission = job.submission
    if not name or url_scheme(name):
        return 0
    path = full_path(job.string("Iwd"), name)
    if path.startswith(folder := full_path(submission.iwd, "")):
        path = os.path.join(submission.folder, path.removeprefix(folder))
    return -(-submission.files.size(path) // 1024)


def universe_of(job: JobBuilder) -> int:
    return as_int(job.get("JobUniverse"))


def universe(job: JobBuilder) -> None:
    name = fold(job.text("universe", "JobUniverse") or job.setting("DEFAULT_UNIVERSE") or "vanilla")
    code = (_UNIVERSES | {str(code): code for code in _UNIVERSES.values()}).get(name)
    if name in ("vm", "13"):
        raise job.error("the vm universe is not modelled")
    if code is None:
        raise job.error(f"there is no {name[:80]} universe{did_you_mean(name, _UNIVERSES)}")
    if job.base:  # the first job settles it for the cluster
        return
    job.set("JobUniverse", code)
    if code in (VANILLA, LOCAL):
        _container_kind(job, name)
    elif code == GRID:
        job.warn("unmodelled", "a grid job goes to another system, and only its GridResource is read here")
        if not (resource := job.text("grid_resource", "GridResource")):
            raise job.error("a grid job needs a grid_resource")
        job.set("GridResource", resource)


def _container_kind(job: JobBuilder, name: str) -> None:
    docker, container = job.text("docker_image", "DockerImage"), job.text("container_image", "ContainerImage")
    if container and (docker or name == "docker"):
        raise job.error("container_image cannot go with docker_image or the docker universe")
    if name == "docker":
        job.set("WantDocker", True)
    elif name == "container" or docker or container:
        job.set("WantContainer", True)
        if docker:
            job.set("WantDockerImage", True)


def folder(job: JobBuilder) -> None:
    given = job.text("initialdir", "Iwd", "initial_dir", "job_iwd")
    job.set("Iwd", full_path(job.submission.iwd, given) if given else job.submission.iwd)
    job.set("JobSubmitFile", job.submission.path)


def image_kind(image: str) -> str:
    return (
        "DockerImage" if image.startswith("docker:") else "SIF" if image.endswith(".sif") else "SandboxImage"
    )


def image(job: JobBuilder) -> None:
    if not job.has("WantDocker", "WantContainer"):
        return
    if docker := unquote(job.text("docker_image", "DockerImage")):
        job.set("DockerImage", docker)
    if container := unquote(job.text("container_image", "ContainerImage")):
        if container.startswith(("instance://", "library://", "shub://")):
            raise job.error("HTCondor cannot use this kind of container image")
        job.set("ContainerImage", container)
        job.set(f"Want{image_kind(container)}", True)
    if not job.has("DockerImage", "ContainerImage"):
        job.text("universe")
        raise job.error(f"this universe needs a {'docker' if job.has('WantDocker') else 'container'}_image")
    if services := job.text("container_service_names", "ContainerServiceNames"):
        job.set("ContainerServiceNames", services)
        for service in split_list(services):
            port = job.integer(f"{service}_container_port")
            if port is None or not 0 <= port <= 65535:
                raise job.error(f"{service}_container_port must give a port")
            job.set(f"{service}_ContainerPort", port)


def executable(job: JobBuilder) -> None:
    if job.text("shell"):
        job.set("Cmd", "/bin/sh")
        job.set("TransferExecutable", False)
        return
    transfer = not job.text("transfer_executable", "TransferExecutable").startswith(("f", "F"))
    name = job.text("executable", "Cmd")
    if not name and job.has("Cmd"):
        return
    if not name and not job.has("WantDocker", "WantContainer"):
        job.source = ""
        raise job.error("no executable is given before this queue statement")
    if name and transfer:
        job.set("Cmd", full_path(job.submission.iwd, name))
    else:
        job.set("Cmd", name)
        job.set("TransferExecutable", False)


def stream(word: str, short: str) -> list[Step]:
    """`input`, `output` or `error`, whose attributes are In, Out and Err. Often only the name varies."""
    transfer, streamed, alias = f"Transfer{short}", f"Stream{short}", f"std{short}"

    def wanted(job: JobBuilder) -> None:
        value = job.boolean(f"transfer_{word}", transfer, default=job.flag(transfer, True))
        if not value or job.has(transfer):
            job.set(transfer, value)

    def file(job: JobBuilder) -> None:
        name = job.text(word, alias) or ("" if job.has(short) else "/dev/null")
        if name:
            job.set(short, name)
        if name == "/dev/null":
            job.set(transfer, False)

    def manner(job: JobBuilder) -> None:
        value = job.boolean(f"stream_{word}", streamed, default=job.flag(streamed))
        if job.flag(transfer, True):
            job.set(streamed, value)

    return [wanted, file, manner]


def parallel(job: JobBuilder) -> None:
    if job.boolean("WantParallelScheduling"):
        job.set("WantParallelScheduling", True)
    elif universe_of(job) != PARALLEL:
        return
    count = job.integer("machine_count", "MachineCount", "node_count", "NodeCount")
    if count is None:
        raise job.error("a parallel job needs a machine_count")
    job.warn("unmodelled", "the dedicated scheduler, which starts parallel jobs, is not modelled")
    for name, value in (("MinHosts", count), ("MaxHosts", count), ("RequestCpus", 1)):
        job.set(name, value)
    if universe_of(job) == PARALLEL:
        job.set("WantIOProxy", True)
        job.set("JobRequiresSandbox", True)


def credentials(job: JobBuilder) -> None:
    """Only the names of credentials go into the ad; the files are never opened."""
    environ = job.commands.macros.environ
    proxy = job.text("x509userproxy") or job.boolean("use_x509userproxy") * environ.get("X509_USER_PROXY", "")
    if proxy:
        job.set("x509userproxy", full_path(job.string("Iwd"), proxy))
    token, wanted = job.text("scitokens_file", "ScitokensFile"), job.text("use_scitokens", "use_scitoken")
    if wanted and fold(wanted) != "auto" and not job.number(wanted, "true, false or auto"):
        token = ""
    elif wanted:
        token = token or environ.get("BEARER_TOKEN_FILE", "")
    if token:
        job.set("ScitokensFile", full_path(job.string("Iwd"), token))
    services = split_list(job.text("use_oauth_services", "UseOAuthServices"))
    if services:
        names = {name for service in services for name in _with_handles(job, service)}
        job.set("OAuthServicesNeeded", ",".join(sorted(names, key=fold)))


def _with_handles(job: JobBuilder, service: str) -> list[str]:
    pattern = rf"(?i){re.escape(service)}_oauth_(?:permissions|resource|options)(?:_(.+))?"
    matches = [found for name in job.commands.spelt.values() if (found := re.fullmatch(pattern, name))]
    job.commands.macros.used.update(fold(found[0]) for found in matches)
    return [f"{service}*{found[1]}" if found[1] else service for found in matches] or [service]
