"""Programs that stand in for HTCondor's tools, and give what the real ones printed for a small site."""

import sys
from pathlib import Path

import pytest

from matchmaker.capture.saving import capture_pool

SITE = Path(__file__).parents[2] / "recorded" / "site"

# FAULT=jobs-ap2:cut spoils one answer. Each call is logged.
TOOL = """#!/bin/sh
PATH=/usr/bin:/bin tool=${0##*/condor_} name= before=
echo "$tool $*" >> "$CALLS"
for word; do
  [ "$before" = -name ] && name=${word%%.*}
  case $word in -any) tool=daemons;; -global) name='ap?';; esac
  before=$word
done
case $tool in
  status) answer=slots;; q) answer=jobs-$name;; qusers) answer=users-$name;; history) answer=history-$name;;
  config_val) case $* in *-negotiator*) answer=config-negotiator;; *) answer=config-$name;; esac;;
  *) answer=$tool;;
esac
case $FAULT in
  "$answer:fails") echo "Failed to connect" >&2; exit 1;;
  "$answer:hangs") exec sleep 30;;
  "$answer:cut") head -n 25 "$SITE"/answers/$answer.*; exit;;
esac
sed "s|/site/|$SITE/|" "$SITE"/answers/$answer.*
"""
SSH = '#!/bin/sh\n[ "$1" = -- ] && PATH="${0%/*}:/usr/bin:/bin" exec /bin/sh -c "$3"\n'


def install(folder, patch):
    """The only folder on PATH, so that no real tool can run."""
    if sys.platform == "win32":
        pytest.skip("the stand-ins are shell scripts")
    for name in ("status", "q", "qusers", "history", "userprio", "config_val"):
        (folder / f"condor_{name}").write_text(TOOL)
    (folder / "ssh").write_text(SSH)
    for program in folder.iterdir():
        program.chmod(0o755)
    for name, value in {"PATH": folder, "SITE": SITE, "CALLS": folder / "calls"}.items():
        patch.setenv(name, str(value))
    return folder


@pytest.fixture
def tools(tmp_path_factory, monkeypatch):
    return install(tmp_path_factory.mktemp("bin"), monkeypatch)


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """A capture of the site, moved away from where it was written."""
    root = tmp_path_factory.mktemp("site")
    with pytest.MonkeyPatch.context() as patch:
        install(tmp_path_factory.mktemp("bin"), patch)
        assert capture_pool(root / "first").is_whole
    return (root / "first").rename(root / "pool")


@pytest.fixture
def recorded():
    return SITE
