"""A truncated, altered, newer or foreign file gets a clear error, and runs no code."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import safetensors
import safetensors.numpy

import natfit
from natfit import storage


def rewrite(path, **changes):
    with safetensors.safe_open(path, "numpy") as file:
        metadata = file.metadata()
    safetensors.numpy.save_file(safetensors.numpy.load(path.read_bytes()), path, metadata | changes)


def test_a_file_cut_anywhere_is_refused(saved):
    content = saved.read_bytes()
    for size in [*range(0, len(content), 97), len(content) - 1]:
        saved.write_bytes(content[:size])
        with pytest.raises(ValueError, match=r"model\.natfit.*cut short"):
            natfit.load(saved)


def test_a_bit_flipped_anywhere_is_noticed(saved):
    content = saved.read_bytes()
    for position in range(0, len(content), 11):
        damaged = bytearray(content)
        damaged[position] ^= 1 << position % 7
        saved.write_bytes(damaged)
        with pytest.raises(ValueError, match=r"model\.natfit"):
            natfit.load(saved)


def test_a_newer_format_asks_for_an_upgrade(saved):
    rewrite(saved, natfit_format="4")
    with pytest.raises(ValueError, match=r"newer natfit.*upgrade"):
        natfit.load(saved)


@pytest.mark.parametrize(
    "content",
    [b"a,b\n1,2\n3,4\n", safetensors.numpy.save({"weights": np.zeros(3)})],
    ids=["table", "other tensors"],
)
def test_another_kind_of_file_is_no_model(content, saved):
    saved.write_bytes(content)
    with pytest.raises(ValueError, match="not a natfit model"):
        natfit.load(saved)


def test_a_pickle_is_not_run(saved, tmp_path):
    class Touches:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    saved.write_bytes(pickle.dumps(Touches()))
    with pytest.raises(ValueError, match="not a natfit model"):
        natfit.load(saved)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("part", ["sources", "scales", "weights"])
def test_parts_that_do_not_fit_are_refused_despite_a_good_checksum(part, model, saved):
    (member,) = model.predictor_.members
    broken = {
        "sources": {"features": replace(member.features, sources=np.array([0, 99]))},
        "scales": {"features": replace(member.features, scales=np.ones(1))},
        "weights": {"weights": np.zeros(2)},
    }[part]
    storage.save(replace(model.predictor_, members=[replace(member, **broken)]), saved)
    with pytest.raises(ValueError, match="do not fit together"):
        natfit.load(saved)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        natfit.load(tmp_path / "absent")
