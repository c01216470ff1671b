"""Device arrays at the door of the operators and of the Interpreter."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

from qarith import DomainError, QParams, QTensor, UnsupportedError, ops, tflite
from qarith.cuda import memory
from tests.cuda.cases import make_case
from tests.cuda.device import Foreign, assert_same, is_on_device, to_device
from tests.random_layers import codes, random_input, random_layer

BLOCK = np.arange(-30, 30, dtype=np.int32).reshape(3, 4, 5)
VIEWS = {
    "dense": lambda a: a,
    "offset": lambda a: a[1:],
    "transposed": lambda a: a.T,
    "reversed": lambda a: a[::-1, 1:, ::-2],
    "broadcast": lambda a: np.broadcast_to(a[1, 2], (2, 5)),
    "scalar": lambda a: a[1, 2, 3, ...],
    "empty": lambda a: a[:, :0],
}


def halved(acc, backend="cuda", **options):
    return ops.requantize(acc, 0.5, dtype="int32", backend=backend, **options)


@pytest.fixture
def downloads(monkeypatch):
    """The sizes of the buffers that have come to the host."""
    sizes, receive = [], memory.receive
    monkeypatch.setattr(memory, "receive", lambda buffer: sizes.append(buffer.size) or receive(buffer))
    return sizes


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_any_layout_comes_in_and_goes_out_where_it_was(view, downloads):
    on_device = halved(Foreign(BLOCK, view))
    assert is_on_device(on_device)
    assert not downloads
    on_host, want = halved(view(BLOCK)), halved(view(BLOCK), "reference")
    assert type(on_host) is np.ndarray
    assert_same(on_host, want)
    assert_same(on_device, want)


def test_a_result_describes_its_memory_to_other_libraries():
    result, reader = halved(to_device(BLOCK)), Foreign(BLOCK)
    reader.__cuda_array_interface__ = result.__cuda_array_interface__
    assert_same(ops.reshape(reader, [-1]), halved(BLOCK, "reference").ravel())


def test_out_is_filled_in_place_even_where_it_overlaps_the_input():
    flat = BLOCK.ravel()
    out = Foreign(flat, lambda a: a[1:])
    acc = Foreign(flat, lambda a: a[:-1], data=(out.__cuda_array_interface__["data"][0] - 4, False))
    assert halved(acc, out=out) is out
    assert_same(out.base(), np.concatenate([flat[:1], halved(flat[:-1], "reference")]))


def test_out_may_be_on_the_other_side():
    for acc, out in ((BLOCK, to_device(0 * BLOCK)), (to_device(BLOCK), 0 * BLOCK)):
        assert halved(acc, out=out) is out
        assert_same(out, halved(BLOCK, "reference"))


def test_other_integer_types_are_checked_on_the_device():
    assert_same(halved(to_device(BLOCK.astype(np.int64))), halved(BLOCK, "reference"))
    with pytest.raises(DomainError, match="holds 2147483648"):
        halved(to_device(np.array([0, 2**31])))
    with pytest.raises(DomainError, match=f"holds {2**47}"):
        halved(to_device(np.array([0, 2**47])), rule="reduced")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: halved(to_device(BLOCK.astype(np.float32))), "must hold integers"),
        (lambda: halved(Foreign(BLOCK, typestr="<c8")), "type of the device array"),
        (lambda: halved(Foreign(BLOCK, typestr=">i4")), "native byte order"),
        (lambda: halved(Foreign(BLOCK, strides=(80, 20, 2))), "aligned"),
        (lambda: halved(BLOCK.T, out=Foreign(BLOCK, np.transpose)), "C-contiguous"),
        (lambda: halved(BLOCK, out=to_device(BLOCK[0])), "of shape"),
        (lambda: ops.tanh(to_device(BLOCK), backend="cuda"), "hold floats"),
        (lambda: halved(to_device(BLOCK))[[0, 1]], "only integers, slices"),
    ],
)
def test_a_bad_device_array_is_refused(call, message):
    with pytest.raises(DomainError, match=message):
        call()


@pytest.mark.parametrize("backend", ["cpu", "reference"])
@pytest.mark.parametrize(
    "name", ["requantize-double", "layer-norm-acl", "dense-int8", "tanh-float", "softmax-int16", "lstm-int8"]
)
def test_no_other_back_end_takes_a_device_array(name, backend):
    op, x, arguments, options = make_case(name)
    with pytest.raises(UnsupportedError, match="is on the GPU"):
        op(to_device(x), *arguments, **options, backend=backend)


@pytest.mark.parametrize(
    ("begin", "end", "strides", "masks"),
    [
        ([2, 0, -1], [0, 4, -6], [-1, 2, -2], {}),
        ([1, 0, 0], [2, 0, 0], [1, 1, -1], {"shrink_axis_mask": 1, "new_axis_mask": 2, "begin_mask": 4}),
        ([1, 2, 3], [2, 3, 4], [1, 1, 1], {"shrink_axis_mask": 7}),
        ([0, 3], [0, 3], [1, 1], {"ellipsis_mask": 1}),
    ],
)
def test_slices_and_reshapes_stay_on_the_device(begin, end, strides, masks, downloads):
    for x in (BLOCK, QTensor(BLOCK, QParams(0.5, 0, "int32"))):
        downloads.clear()
        got = ops.strided_slice(to_device(x), begin, end, strides, **masks)
        flat = ops.reshape(got, [-1])
        assert is_on_device(flat)
        assert not downloads
        assert_same(got, ops.strided_slice(x, begin, end, strides, **masks))
        assert_same(np.asarray(flat), np.asarray(got).ravel())


def test_a_tensor_keeps_its_own_copy_and_pickles_to_the_host():
    source = to_device(np.array([2, -4], np.int8))
    tensor = QTensor(source, QParams(0.5))
    source.copy_to_device(np.zeros(2, np.int8))
    assert tensor.dequantize().tolist() == [1, -2]
    assert pickle.loads(pickle.dumps(tensor)).data.tolist() == [2, -4]


@pytest.mark.parametrize("name", ["layer-norm-acl", "dense-int8", "softmax-int16", "dequantize-tflm", "lstm-int8"])
def test_an_empty_batch_gives_an_empty_result(name):
    op, x, arguments, options = make_case(name)
    nothing = ops.strided_slice(x, [0], [0], [1])
    got, want = (op(nothing, *arguments, **options, backend=backend) for backend in ("cuda", "reference"))
    assert_same(getattr(got, "output", got), getattr(want, "output", want))


@pytest.mark.parametrize(("name", "tolerance"), [("dense-uint8", 0), ("layer-norm-acl_ref", 0), ("dense-float", 1e-5)])
def test_weights_may_be_on_the_device(name, tolerance):
    op, x, (weights, *others), options = make_case(name)
    want = op(x, weights, *others, **options, backend="reference")
    assert_same(op(x, to_device(weights), *others, **options, backend="cuda"), want, tolerance)


def test_a_layer_keeps_its_weights_on_the_host():
    gate = random_layer().forget_gate
    assert type(replace(gate, input_weights=to_device(gate.input_weights)).input_weights.data) is np.ndarray


def test_state_carries_over_on_the_device(downloads):
    layer = random_layer("int8", 2, 3)
    x, state = random_input(layer, 2, 2), None
    for step in x:
        result = ops.lstm(to_device(step), layer, runtime="tflm", state=state, backend="cuda")
        state = result.state
    assert not downloads
    want = ops.lstm(x, layer, runtime="tflm", time_major=True, trace=True, backend="reference")
    assert_same(result.output.data, want.output.data[-1])
    assert_same(state.cell, want.state.cell)
    traced = ops.lstm(to_device(x), layer, runtime="tflm", time_major=True, trace=True, backend="cuda")
    assert_same(traced.trace["cell"], want.trace["cell"])


def test_a_model_runs_whole_on_the_device(downloads):
    layer, rng = random_layer("int8", 2, 3), np.random.default_rng(0)
    head = QTensor(codes(rng, (4, 3), "int8"), QParams(0.02)), np.arange(4, dtype=np.int32), QParams(0.05)
    model, x = tflite.Model.from_lstm(layer, 2, 2, head, softmax=True), random_input(layer, 2, 2)
    ours, theirs = (tflite.Interpreter(model, "tflm", backend) for backend in ("cuda", "reference"))
    (on_device,) = ours.run(to_device(x))
    assert is_on_device(on_device)
    assert downloads == [1]  # Softmax's flag.
    assert_same(on_device, theirs.run(x)[0])
    ours.set_tensor(model.inputs[0], x)
    for _ in range(2):
        downloads.clear()
        ours.invoke()
        assert downloads == [1, on_device.size]
        on_host = ours.get_tensor(model.outputs[0])
        assert type(on_host) is np.ndarray
        assert_same(on_host, theirs.run(x)[0])
    assert_same(pickle.loads(pickle.dumps(ours)).run(x)[0], theirs.run(x)[0])
    with pytest.raises(UnsupportedError, match="is on the GPU"):
        theirs.run(to_device(x))
