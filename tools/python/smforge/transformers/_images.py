"""A vision tower runs on PyTorch's kernels. It gets one image at a time, so that no batch matters."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers.modeling_outputs import BaseModelOutputWithPooling

from .._errors import ArgumentError
from .._models.audit import unwatched


def _joined(parts: list[Any]) -> Any:
    if parts[0] is None:
        return None
    return torch.cat(parts) if isinstance(parts[0], Tensor) else tuple(x for part in parts for x in part)


def encode_images(model: nn.Module, pixel_values: Tensor, **options: object) -> dict[str, Any]:
    """Gives the `mm_encoder_outputs` that a patched model takes in place of `pixel_values`.

    Options go to the model's get_image_features. A tensor among them has a row for each image.
    """
    owner = next((each for each in model.modules() if hasattr(each, "get_image_features")), None)
    if owner is None:
        raise ArgumentError(f"{type(model).__name__} has no vision tower; load the class that has one")
    if pixel_values.dim() < 3 or len(pixel_values) == 0:
        raise ArgumentError(
            f"pixel_values has shape {list(pixel_values.shape)}, and must have a row for each of one or more "
            "images; for patches of several in one list, patch the model with allow_missed=True"
        )
    outputs = []
    with unwatched():
        for index in range(len(pixel_values)):
            # A copy, since PyTorch's kernels may also follow a tensor's alignment.
            own = {
                name: x[index : index + 1].clone() if isinstance(x, Tensor) else x
                for name, x in (options | {"pixel_values": pixel_values}).items()
            }
            outputs.append(owner.get_image_features(**own, return_dict=True))
    fields = {
        name: _joined([each.get(name) for each in outputs]) for name in ("last_hidden_state", "pooler_output")
    }
    return {"image": BaseModelOutputWithPooling(**fields)}
