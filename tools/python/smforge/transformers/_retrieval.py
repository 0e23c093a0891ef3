"""ColPali's head, which scales each token's embedding to length 1."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers.utils import can_return_tuple

from .._models.changes import Changes, code_of
from ..torch import Runner, norm

_NO_EPSILON = 2.0**-126


@can_return_tuple  # type: ignore[untyped-decorator]
def _embed(
    model: nn.Module,
    runner: Runner,
    result: type,
    input_ids: Tensor | None = None,
    pixel_values: Tensor | None = None,
    attention_mask: Tensor | None = None,
    **kwargs: object,
) -> Any:
    pixels = None if pixel_values is None else pixel_values.to(model.dtype)
    output = model.vlm(input_ids=input_ids, attention_mask=attention_mask, pixel_values=pixels, **kwargs)
    layer = model.embedding_proj_layer
    x = layer(output[0].to(layer.weight.dtype))
    weight = torch.full(x.shape[-1:], x.shape[-1] ** -0.5, dtype=torch.float32, device=x.device)
    unit = norm(x.float(), weight, epsilon=_NO_EPSILON, device=runner).to(x.dtype)
    return result(
        embeddings=unit if attention_mask is None else unit * attention_mask[..., None],
        **{name: output.get(name) for name in ("hidden_states", "cache", "image_outputs")},
    )


def serve_retrieval(module: nn.Module, runner: Runner, changes: Changes) -> bool:
    """Gives False for any other module."""
    if code_of(module) != "ColPaliForRetrieval.forward":
        return False
    from transformers.models.colpali.modeling_colpali import ColPaliForRetrievalOutput

    changes.set_forward(module, _embed, module, runner, ColPaliForRetrievalOutput)
    return True
