"""Takes some rows of a checkpoint's layer, without changing a code or a scale."""

from collections.abc import Mapping

from torch import Tensor

from .._errors import InputError, UnsupportedError
from .checkpoint import Format

BLOCK_SCALE_ROWS = 16  # on a native target, these share a block scale
_BLOCK_ROWS = 128
_WITHOUT_ROWS = ("g_idx", "weight_g_idx", "weight_shape")


def _rows_of(name: str, tensor: Tensor, axis: int, rows: range, n: int, keys: Format | None) -> Tensor:
    axis = min(axis, tensor.dim() - 1)
    size, weight_format = tensor.shape[axis], keys and keys["weight_format"]
    if size == n:
        return tensor.narrow(axis, rows.start, len(rows))
    if weight_format == "fp8_block" and size == -(-n // _BLOCK_ROWS):
        if rows.start % _BLOCK_ROWS:  # the packer also takes a row of scales for each row
            return tensor[[row // _BLOCK_ROWS for row in rows]]
        return tensor[rows.start // _BLOCK_ROWS : -(-rows.stop // _BLOCK_ROWS)]
    in_a_word = 8 if weight_format == "int4" else 4
    if tensor.is_floating_point() or size != -(-n // in_a_word):
        raise InputError(
            f"{name} has the shape {list(tensor.shape)}, which does not fit {n} rows; check that the config "
            "is this checkpoint's"
        )
    if rows.start % in_a_word or (rows.stop % in_a_word and rows.stop != n):
        raise UnsupportedError(
            f"{name} holds {in_a_word} rows in a word, and a rank needs rows {rows.start} to "
            f"{rows.stop - 1}; choose a tensor_parallel_size that leaves each a multiple of {in_a_word}"
        )
    return tensor.narrow(axis, rows.start // in_a_word, -(-len(rows) // in_a_word))


def take_rows(tensors: Mapping[str, Tensor], rows: range, n: int, keys: Format | None) -> dict[str, Tensor]:
    """The layer has n rows in all. keys is None for dense weights."""
    if len(rows) == n:
        return dict(tensors)
    axis = int(any(name.endswith(".qweight") for name in tensors))  # AWQ and GPTQ store [k, n]
    return {
        name: tensor
        if tensor.numel() <= 1 or name.rpartition(".")[2] in _WITHOUT_ROWS
        else _rows_of(name, tensor, axis, rows, n, keys)
        for name, tensor in tensors.items()
    }
