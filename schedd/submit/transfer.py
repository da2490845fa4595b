"""File transfer, and the sizes that follow (manual: "Submitting Jobs Without a Shared File System")."""

from __future__ import annotations

import posixpath
from typing import Final

from classad.config.text import SPACE
from classad.values import as_int
from classad.vocabulary import JAVA
from schedd.submit.job import JobBuilder
from schedd.submit.program import size_kib, universe_of, unquote
from schedd.submit.resources import KIB, size

_SHOULD: Final = {
    **dict.fromkeys(("YES", "TRUE", "ALWAYS"), "YES"),
    **dict.fromkeys(("NO", "FALSE", "NEVER"), "NO"),
    **dict.fromkeys(("IF_NEEDED", "AUTO"), "IF_NEEDED"),
}
# condor_submit also takes the words above for this command, and reads `never` as ON_EXIT.
_WHEN: Final = {
    **dict.fromkeys(("ON_EXIT_OR_EVICT", "YES", "TRUE", "ALWAYS"), "ON_EXIT_OR_EVICT"),
    **dict.fromkeys(("ON_EXIT", "ONEXIT", "NO", "FALSE", "NEVER"), "ON_EXIT"),
    **dict.fromkeys(("ON_SUCCESS", "ONSUCCESS", "IF_NEEDED", "AUTO"), "ON_SUCCESS"),
    **dict.fromkeys(("", "NONE", "NULL"), ""),
}


def file_list(text: str, separator: str = ",") -> list[str]:
    return [name for part in text.split(separator) if (name := part.strip(SPACE))]


def _size(job: JobBuilder, *names: str) -> int | None:
    text = job.text(*names)
    amount = size(text, KIB)
    if text and (amount is None or amount < 1):
        raise job.error(f"expected a size above 0, not {text[:80]!r}")
    return amount


def image_size(job: JobBuilder) -> None:
    # A program that is not at hand still takes up some room.
    job.default("ExecutableSize", size_kib(job, job.string("Cmd")) or int(bool(job.string("Cmd"))))
    job.set(
        "ImageSize",
        _size(job, "image_size", "ImageSize") or job.get("ImageSize") or job.get("ExecutableSize") or 0,
    )


def mode(job: JobBuilder) -> None:
    chosen = job.text("ShouldTransferFiles", "should_transfer_files") or job.string("ShouldTransferFiles")
    default = job.setting("SUBMIT_DEFAULT_SHOULD_TRANSFER_FILES") if not chosen else ""
    should = _SHOULD.get(chosen.upper()) if chosen else _SHOULD.get(default.upper(), "IF_NEEDED")
    if should is None:
        raise job.error("should_transfer_files is YES, NO or IF_NEEDED")
    word = job.text("WhenToTransferOutput", "when_to_transfer_output") or job.string("WhenToTransferOutput")
    when = _WHEN.get(word.upper())
    if when is None or (word and not when and should != "NO"):
        raise job.error("when_to_transfer_output is ON_EXIT, ON_EXIT_OR_EVICT or ON_SUCCESS")
    if (should, when) == ("IF_NEEDED", "ON_EXIT_OR_EVICT") and not chosen:
        should = "YES"
    if (should == "NO" and when) or (should, when) == ("IF_NEEDED", "ON_EXIT_OR_EVICT"):
        raise job.error(f"when_to_transfer_output = {when} cannot go with should_transfer_files = {should}")
    if should != "NO":
        job.set("WhenToTransferOutput", when or "ON_EXIT")
    elif job.boolean("transfer_executable", "TransferExecutable"):
        raise job.error("the executable cannot be transferred with should_transfer_files = NO")
    job.text("ShouldTransferFiles", "should_transfer_files")
    job.set("ShouldTransferFiles", should)
    if should != "YES" and (domain := job.setting("FILESYSTEM_DOMAIN")):
        job.default("FileSystemDomain", domain)


def _set_files(job: JobBuilder, name: str, files: list[str]) -> None:
    if job.string("ShouldTransferFiles") == "NO":
        raise job.error("these files cannot be transferred with should_transfer_files = NO")
    job.set(name, ",".join(files))


def inputs(job: JobBuilder) -> None:
    image = _container(job) if job.has("WantContainer") else []
    files = file_list(unquote(job.text("transfer_input_files", "TransferInputFiles"))) + image
    listed = bool(files)
    if universe_of(job) == JAVA and job.string("ShouldTransferFiles") != "NO":
        files += [name for name in [job.string("Cmd")] if name not in ("java", *files)]
        files += file_list(job.string("JarFiles"))
        job.set("Cmd", "java")
        job.set("TransferExecutable", False)
    if listed:
        _set_files(job, "TransferInput", files)
    if usage := _size(job, "disk_usage", "DiskUsage"):
        job.set("DiskUsage", usage)
        return
    files += [job.string("In")] * job.flag("TransferIn", True)
    usage = as_int(job.get("ExecutableSize")) + sum(size_kib(job, name) for name in files)
    job.set("DiskUsage", usage)
    job.set("TransferInputSizeMB", -(-usage // 1024))


def _container(job: JobBuilder) -> list[str]:
    """The image, if it is a file to transfer."""
    image = job.text("container_image", "ContainerImage")
    shared = tuple(file_list(job.config.text("CONTAINER_SHARED_FS") or ""))
    if not job.flag("TransferContainer", True) or image.startswith(shared):
        job.set("ContainerImageSource", "local")
    elif image:
        job.set("ContainerImageSource", image.partition(":")[0] if ":" in image else "cedar")
        if not image.startswith(("docker://", "oras://")):
            job.set("ContainerImage", posixpath.basename(image.removesuffix("/")))
            job.set("ContainerImageFullPath", image)
            if not job.flag("ContainerIsCommon"):
                return [image]
            job.set("_x_catalog_condor_container_image", image)
            job.set("_x_common_input_catalogs", "condor_container_image")
    return []


def outputs(job: JobBuilder) -> None:
    if text := job.text("transfer_output_files", "TransferOutputFiles"):
        _set_files(job, "TransferOutput", file_list(unquote(text)))
    if remaps := unquote(job.text("transfer_output_remaps", "TransferOutputRemaps")):
        job.set("TransferOutputRemaps", remaps)
    if job.has("OutputDestination") and job.has("OutputDirectory"):
        job.text("output_directory")
        raise job.error("output_directory cannot go with output_destination")
