"""The fuzz targets still read their seeds, so that a campaign starts behind the first checks."""

import pytest
from fuzz_seeds import SEEDS, write_seeds
from programs import BUILD, output


def replay(target, paths):
    return output(
        *paths, program=BUILD / "tests/bin/tenon-fuzz", TENON_FUZZ_TARGET=target
    ).splitlines()


@pytest.mark.parametrize("target", SEEDS)
def test_the_seeds_are_read(target, tmp_path):
    outcomes = replay(target, write_seeds(target, tmp_path))
    if target == "onnx":
        assert outcomes.count("read") > 800
    else:
        assert set(outcomes) == {"read"}
