"""A save that fails or is interrupted leaves the old file whole."""

import errno
import os
import subprocess
import sys

import pytest

import natfit

KILLED_MIDWAY = """
import os, sys
from natfit.atomic import replacing
with replacing(sys.argv[1]) as stream:
    stream.write(b"half")
    stream.flush()
    os._exit(9)
"""


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
def test_a_failed_save_leaves_the_old_file_and_nothing_else(model, saved, failure, monkeypatch):
    def fail(_):
        raise failure

    saved.write_bytes(b"the old model")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        model.save(saved)
    assert saved.read_bytes() == b"the old model"
    assert list(saved.parent.iterdir()) == [saved]


def test_a_process_that_dies_midway_leaves_the_old_file(saved):
    before = saved.read_bytes()
    assert subprocess.run([sys.executable, "-c", KILLED_MIDWAY, saved]).returncode == 9
    assert saved.read_bytes() == before


def test_an_unfitted_model_overwrites_nothing(saved):
    with pytest.raises(ValueError, match="not fitted"):
        natfit.NetClassifier().save(saved)
    assert natfit.load(saved).classes_.tolist() == ["no", "yes"]


def test_saving_again_keeps_a_link_and_the_permissions(model, saved):
    link = saved.with_name("latest")
    link.symlink_to(saved)
    saved.write_bytes(b"the old model")
    saved.chmod(0o600)
    model.save(link)
    assert link.is_symlink()
    assert saved.stat().st_mode & 0o777 == 0o600
    assert natfit.load(saved).classes_.tolist() == ["no", "yes"]


def test_a_missing_folder_is_named_by_the_users_own_path(model, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent.model\.natfit"):
        model.save(tmp_path / "absent" / "model.natfit")
