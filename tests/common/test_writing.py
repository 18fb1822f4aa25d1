"""A file is written whole or not at all, stays as private as it was, and is named if that fails."""

import os
import resource
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from certest.common.atomic import atomic_path

TABLE = "größe,y\n0,1\n1,3\n2,5\n3,7\n4,9\n"


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def regress(folder, *options, **process):
    (folder / "table.csv").write_text(TABLE, encoding="utf-8")
    program = [sys.executable, "-B", "-c", "from certest.cli.main import app; app()"]
    process = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "cwd": folder} | process
    return subprocess.run([*program, "regress", "table.csv", "-y", "y", *options], **process)


@pytest.mark.parametrize("permissions", [0o600, 0o640, 0o664, 0o400])
def test_a_replaced_file_keeps_its_mode_and_is_private_meanwhile(tmp_path, permissions):
    (path := tmp_path / "result").write_text("old")
    path.chmod(permissions)
    os.utime(path, (0, 0))
    with atomic_path(path) as temporary:
        temporary.write_text("new")
        assert mode(temporary) == 0o600
    assert (path.read_text(), mode(path)) == ("new", permissions)
    assert path.stat().st_mtime > 0


def test_a_new_file_has_the_usual_mode(tmp_path):
    (tmp_path / "usual").touch()
    with atomic_path(tmp_path / "result") as temporary:
        temporary.write_text("new")
    assert mode(tmp_path / "result") == mode(tmp_path / "usual")


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_leaves_the_old_file_and_no_other(tmp_path, name):
    (tmp_path / "result").write_text("old")
    program = f"""
import signal
from certest.common.atomic import atomic_path
signal.signal(signal.{name}, signal.SIG_DFL)
with atomic_path("result") as temporary:
    temporary.write_text("half")
    signal.raise_signal(signal.{name})
"""
    ended = subprocess.run([sys.executable, "-c", program], cwd=tmp_path)
    assert ended.returncode == -getattr(signal, name)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"result": "old"}


def test_a_file_that_finds_no_room_is_named(tmp_path):
    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (8, 8))

    ended = regress(tmp_path, "--csv", "out.csv", preexec_fn=no_room)
    assert ended.stderr.decode().endswith("Error: out.csv: File too large.\n")
    assert [path.name for path in tmp_path.iterdir()] == ["table.csv"]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_standard_output_is_named_once(tmp_path):
    with Path("/dev/full").open("w") as full:
        ended = regress(tmp_path, "--csv", "-", stdout=full)
    assert ended.stderr.decode() == "Error: standard output: No space left on device.\n"
    assert ended.returncode == 1


def test_a_table_on_standard_output_is_utf8_in_an_ascii_locale(tmp_path):
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert "\ngröße," in regress(tmp_path, "--csv", "-", env=ascii_only).stdout.decode()
