"""The commands that just set one attribute each: by type, the attribute and the command's spellings."""

from __future__ import annotations

from typing import Final

from classad.config import Config
from classad.config.text import split_list
from classad.diagnostics import ExpressionSyntaxError, InputError
from classad.syntax.nodes import Expr, Record
from classad.syntax.parser import parse
from classad.values import ERROR, UNDEFINED, as_int, fold
from schedd.submit.job import JobBuilder
from schedd.submit.program import full_path, unquote

SIMPLE: Final = {
    "expression": {
        "AllowedExecuteDuration": "allowed_execute_duration",
        "AllowedJobDuration": "allowed_job_duration",
        "BufferBlockSize": "buffer_block_size",
        "BufferSize": "buffer_size",
        "IsNoopJob": "noop_job",
        "JobLeaseDuration": "job_lease_duration",
        "JobMaterializeMaxIdle": "max_idle materialize_max_idle",
        "JobMaxVacateTime": "job_max_vacate_time",
        "KeepClaimIdle": "keep_claim_idle",
        "LeaveJobInQueue": "leave_in_queue",
        "MaxJobRetirementTime": "max_job_retirement_time",
        "MaxTransferInputMB": "max_transfer_input_mb",
        "MaxTransferOutputMB": "max_transfer_output_mb",
        "NextJobStartDelay": "next_job_start_delay",
        "NoopJobExitCode": "noop_job_exit_code",
        "NoopJobExitSignal": "noop_job_exit_signal",
        "OnExitHoldReason": "on_exit_hold_reason",
        "OnExitHoldSubCode": "on_exit_hold_subcode",
        "PeriodicHold": "periodic_hold",
        "PeriodicHoldReason": "periodic_hold_reason",
        "PeriodicHoldSubCode": "periodic_hold_subcode",
        "PeriodicRelease": "periodic_release",
        "PeriodicRemove": "periodic_remove",
        "PeriodicVacate": "periodic_vacate",
        "StackSize": "stack_size",
        "WantGracefulRemoval": "want_graceful_removal",
    },
    "integer": {
        "CoreSize": "core_size",
        "DAGManJobId": "dagman_job_id",
        "DelegateJobGSICredentialsLifetime": "delegate_job_gsi_credentials_lifetime",
        "JobMachineAttrsHistoryLength": "job_machine_attrs_history_length",
        "JobMaterializeLimit": "max_materialize",
        "JobPrio": "priority prio",
        "KillSigTimeout": "kill_sig_timeout",
        "LastMatchListLength": "match_list_length",
        "SuccessCheckpointExitCode": "checkpoint_exit_code",
    },
    "boolean": {
        "ContainerIsCommon": "container_is_common",
        "DockerOverrideEntrypoint": "docker_override_entrypoint",
        "DockerSendCredentials": "docker_send_credentials",
        "EncryptExecuteDirectory": "encrypt_execute_directory",
        "EraseOutputAndErrorOnRestart": "erase_output_and_error_on_restart",
        "LoadProfile": "load_profile",
        "ManifestDesired": "manifest",
        "PreserveRelativePaths": "preserve_relative_paths",
        "RunAsOwner": "run_as_owner",
        "SkipIfDataflow": "skip_if_dataflow",
        "TransferContainer": "transfer_container",
        "UserLogUseXML": "log_xml",
        "WantIOProxy": "want_io_proxy",
        "WantJobNetworking": "want_job_networking",
    },
    "string": {
        "AWSRegion": "aws_region",
        "CheckpointDestination": "checkpoint_destination",
        "CronDayOfMonth": "cron_day_of_month",
        "CronDayOfWeek": "cron_day_of_week",
        "CronHour": "cron_hour",
        "CronMinute": "cron_minute",
        "CronMonth": "cron_month",
        "CUDAVersion": "cuda_version",
        "DAGNodeName": "dag_node_name",
        "DockerNetworkType": "docker_network_type",
        "DockerPullPolicy": "docker_pull_policy",
        "DontEncryptInputFiles": "dont_encrypt_input_files",
        "DontEncryptOutputFiles": "dont_encrypt_output_files",
        "EC2AccessKeyId": "aws_access_key_id_file s3_access_key_id_file gs_access_key_id_file",
        "EC2SecretAccessKey": (
            "aws_secret_access_key_file s3_secret_access_key_file gs_secret_access_key_file"
        ),
        "EncryptInputFiles": "encrypt_input_files",
        "EncryptOutputFiles": "encrypt_output_files",
        "JarFiles": "jar_files",
        "JobAdInformationAttrs": "job_ad_information_attrs",
        "JobDescription": "description",
        "JobMachineAttrs": "job_machine_attrs",
        "ManifestDir": "manifest_dir",
        "NotifyUser": "notify_user",
        "OutputDestination": "output_destination",
        "PrimaryUnixGroup": "primary_unix_group",
        "ProjectName": "project_name",
        "RemoteIwd": "remote_initialdir",
        "SubmitEventNotes": "submit_event_notes",
        "SubmitEventUserNotes": "submit_event_user_notes",
        "TransferCheckpoint": "transfer_checkpoint_files",
        "TransferPlugins": "transfer_plugins",
        "UserLogExecuteEventAttrs": "ulog_execute_attrs",
    },
    "unquoted": {
        "ContainerTargetDir": "container_target_dir",
        "JobBatchId": "batch_id",
        "JobBatchName": "batch_name",
        "JobSetName": "jobset",
        "JobStarterDebug": "starter_debug",
        "MountUnderScratch": "mount_under_scratch",
    },
    "list": {
        "EmailAttributes": "email_attributes",
        "PublicInputFiles": "public_input_files",
    },
    "path": {
        "DAGManNodesLog": "dagman_log",
        "JobStarterLog": "starter_log",
        "OutputDirectory": "output_directory",
        "UserLog": "log",
    },
}


def simple(kind: str, name: str, commands: tuple[str, ...], job: JobBuilder) -> None:
    text = job.text(*commands)
    if not text:
        return
    value: Expr
    if kind == "expression":
        value = job.parse(text)
    elif kind == "integer":
        value = as_int(job.number(text, "a whole number"))
    elif kind == "boolean":
        value = bool(job.number(text, "true or false"))
    elif kind == "path":
        value = full_path(job.string("Iwd"), unquote(text) if name == "JobStarterLog" else text)
    elif kind == "list":
        value = ",".join(split_list(unquote(text)))
    elif kind == "forbidden":
        raise job.error("the configuration forbids this command")
    else:
        value = unquote(text) if kind == "unquoted" else text
    job.set(name, value)


def extended_commands(config: Config) -> dict[str, str]:
    """A site's own commands and their types, which EXTENDED_SUBMIT_COMMANDS gives by example."""
    text = config.view("SCHEDD").expansion("EXTENDED_SUBMIT_COMMANDS")
    if text is None:
        return {}
    members = ";".join(line.rstrip("; ") for line in text.text.strip("[] \n").split("\n"))
    try:
        record = parse(f"[{members}]", True)
    except ExpressionSyntaxError as error:
        raise InputError(text.diagnostic(f"EXTENDED_SUBMIT_COMMANDS: {error.message}")) from None
    examples = zip(record.names, record.values, strict=True) if type(record) is Record else ()
    return {name: _kind(example) for name, example in examples if example is not UNDEFINED}


def _kind(example: Expr) -> str:
    if type(example) is str:
        return "list" if "," in example else "path" if fold(example).startswith("file") else "unquoted"
    return (
        "forbidden"
        if example is ERROR
        else {bool: "boolean", int: "integer"}.get(type(example), "expression")
    )
