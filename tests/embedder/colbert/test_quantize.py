import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from pagelens_embedder.colbert.quantize import Channels, to_int8


@settings(deadline=None)
@given(arrays(np.float32, (3, 8), elements=st.integers(-2000, 2000).map(lambda number: number / 512)))
def test_no_pair_of_weights_can_saturate_a_16_bit_sum(weight):
    integers, scales = to_int8(weight)
    pairs = integers.astype(np.int64).reshape(-1, 2)
    extreme_inputs = np.array([[255, 255], [255, 0], [0, 255]])
    assert np.abs(pairs @ extreme_inputs.T).max() <= np.iinfo(np.int16).max
    assert (np.abs(integers * scales[:, None] - weight) <= 0.501 * scales[:, None]).all()


def test_evening_shrinks_an_outlier_channel_and_leaves_the_rest():
    rows = np.random.default_rng(0).uniform(-1, 1, (500, 9)).astype(np.float32)
    rows[:, 4] = 30 * rows[:, 4] + 50
    centre, scale = Channels.of(rows).evened()
    assert np.abs((rows - centre) / scale).max() < 3
    np.testing.assert_allclose(np.delete(scale, 4), 1, atol=0.02)
