"""What goes in and what comes out: strides, layouts, ownership and `out`."""

import sys
import tracemalloc

import numpy as np
import pytest

import calls
import reference
import tilefold
from reference import VIEWS, OnlyDlpack, assert_exact, channels_last, integers, is_channels_last


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("last", [False, True])
def test_result_follows_the_layout_of_any_view(rng, view, last):
    x = integers(rng, 2, 6, 7, 8)
    x = VIEWS[view](channels_last(x) if last else x)
    w = integers(rng, 5, x.shape[1], 2, 3)
    y = tilefold.conv(x, w, padding=1)
    assert_exact(y, reference.conv(x, w, padding=1))
    assert (is_channels_last(y), y.flags.c_contiguous) == (last, not last)


@pytest.mark.parametrize("shape", [(2, 1, 5, 5), (2, 4, 1, 1)])
def test_ambiguous_layout_gives_channels_last(rng, shape):
    y = tilefold.conv(integers(rng, *shape), integers(rng, 3, shape[1], 1, 1), padding=1)
    assert is_channels_last(y)
    assert not y.flags.c_contiguous


@pytest.mark.parametrize("view", VIEWS)
def test_strided_weights_and_bias(rng, view):
    w = VIEWS[view](integers(rng, 5, 6, 4, 4))
    x, bias = integers(rng, 1, w.shape[1], 6, 6), integers(rng, 10)[::-2]
    assert_exact(tilefold.conv(x, w, bias, algorithm="direct"), reference.conv(x, w, bias))


def test_read_only_arguments(rng):
    x, w, bias = arrays = integers(rng, 1, 3, 9), integers(rng, 4, 3, 2), integers(rng, 4)
    for array in arrays:
        array.flags.writeable = False
    y = tilefold.conv(x, w, bias, post_ops=[("add", bias)])
    assert_exact(y, reference.conv(x, w, 2 * bias))


def test_unaligned_arguments(rng):
    def unaligned(array):
        copy = np.frombuffer(bytearray(1) + array.tobytes(), array.dtype, offset=1)
        assert not copy.flags.aligned
        return copy.reshape(array.shape)

    x, w, bias = integers(rng, 1, 3, 9), integers(rng, 4, 3, 2), integers(rng, 4)
    out = unaligned(np.zeros((1, 4, 8), np.float32))
    tilefold.conv(*map(unaligned, (x, w, bias)), post_ops=[("add", unaligned(bias))], out=out)
    assert_exact(out, reference.conv(x, w, 2 * bias))


def test_dlpack_objects(rng):
    x, w = integers(rng, 1, 3, 9), integers(rng, 4, 3, 2)
    out = OnlyDlpack(np.zeros((1, 4, 8), np.float32))
    assert tilefold.conv(OnlyDlpack(x), OnlyDlpack(w), out=out) is out
    assert_exact(out.array, reference.conv(x, w))


def test_numpy_makes_no_copy_of_a_strided_input(rng):
    x = integers(rng, 1, 4, 200_000)[..., ::2]
    layer = tilefold.Conv(integers(rng, 1, 4, 1))
    tracemalloc.start()
    layer(x)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < x.nbytes // 100


def test_results_are_aligned_writable_and_their_own(rng):
    w = integers(rng, 4, 3, 2)
    layer = tilefold.Conv(w)
    inputs = [integers(rng, 1, 3, size) for size in range(2, 20)]
    results = [layer(x) for x in inputs]
    del layer
    for x, y in zip(inputs, results, strict=True):
        assert type(y) is np.ndarray
        assert y.ctypes.data % 64 == 0
        assert y.flags.writeable
        assert_exact(y, reference.conv(x, w))


@pytest.mark.parametrize("view", [name for name in VIEWS if name != "broadcast_rows"])
@pytest.mark.parametrize("layout", [np.ascontiguousarray, channels_last])
def test_out_is_written_in_place_and_nothing_around_it(rng, view, layout):
    whole = layout(integers(rng, 2, 6, 7, 8))
    expected = whole.copy()
    out = VIEWS[view](whole)
    x, w = integers(rng, 2, 3, *out.shape[2:]), integers(rng, out.shape[1], 3, 3, 3)
    VIEWS[view](expected)[...] = reference.conv(x, w, padding=1)
    assert tilefold.conv(x, w, padding=1, algorithm="direct", out=out) is out
    assert_exact(whole, expected)


def test_calls_keep_no_reference(rng):
    arrays = integers(rng, 1, 3, 9), integers(rng, 4), integers(rng, 1, 4, 8)
    x, operand, out = arrays
    layer = tilefold.Conv(integers(rng, 4, 3, 2), post_ops=[("add", None)])
    before = list(map(sys.getrefcount, arrays))
    layer(x, operands=[operand], out=out)
    with pytest.raises(ValueError, match="operand"):
        layer(x, operands=[operand, operand], out=out)
    assert list(map(sys.getrefcount, arrays)) == before


@pytest.mark.parametrize("place", calls.ALL)
def test_masked_elements_are_refused(place):
    valid, call = calls.ALL[place]
    array = np.ma.array(valid, mask=False, copy=True)
    np.testing.assert_array_equal(call(array), call(valid.copy()))
    array[-1] = np.ma.masked
    with pytest.raises(ValueError, match="has masked elements"):
        call(array)


def test_masked_numbers_are_refused():
    hidden = np.ma.array(1, mask=True)
    for options in (
        {"input_zero_point": hidden},
        {"input_zero_point": [0, hidden]},
        {"weight_scale": [1.0, np.ma.masked]},
        {"post_ops": [("add", np.ma.masked)]},
        {"stride": hidden},
    ):
        with pytest.raises(ValueError, match="masked"):
            tilefold.conv(calls.X8, calls.W8, **options)


def test_other_subclasses_are_plain_memory(rng, tmp_path):
    x, out = (np.memmap(tmp_path / name, np.float32, "w+", shape=(1, 2, 3)) for name in "xy")
    x[...] = integers(rng, *x.shape)
    tilefold.reorder(x, out=out)
    np.testing.assert_array_equal(out, x)


class CopiesUnlessTold(OnlyDlpack):
    def __dlpack__(self, *, copy=None, **options):
        return (self.array if copy is False else self.array.copy()).__dlpack__(**options)


class OldAndShared(OnlyDlpack):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


class CannotShare(OnlyDlpack):
    def __dlpack__(self, *, copy=None, **options):
        if copy is False:
            raise BufferError("it would take a copy")
        return self.array.copy().__dlpack__(**options)


class OldAndCopying(OnlyDlpack):
    def __dlpack__(self, stream=None):
        return self.array.copy().__dlpack__()


class Immutable(bytes):
    """Only its buffer says that it is read-only, since the old form of DLPack cannot."""

    def __new__(cls, array):
        self = super().__new__(cls)
        self.array = array
        return self

    __dlpack__ = OldAndShared.__dlpack__


@pytest.mark.parametrize("place", calls.OUTPUTS)
def test_out_is_the_arrays_own_memory_or_refused(place):
    valid, call = calls.OUTPUTS[place]
    for kind in (CopiesUnlessTold, OldAndShared):
        array = np.zeros_like(valid)
        call(kind(array))
        assert array.all()
    for kind in (CannotShare, OldAndCopying, Immutable):
        array = np.zeros_like(valid)
        with pytest.raises(ValueError, match="must be writable, but is read-only or exports only"):
            call(kind(array))
        assert not array.any()
