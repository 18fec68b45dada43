from tests.soak import soak


def test_a_short_soak(own_slurm, tmp_path):
    faults = soak(own_slurm(), tmp_path, calls=300, seed=1, gap_s=1)
    assert len(faults) >= 6
