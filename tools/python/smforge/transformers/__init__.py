"""A transformers model whose tokens have the same bits in any batch, in prefill and in decode.

coverage = smforge.transformers.patch(model)
model = smforge.transformers.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
"""

from .._models.audit import Coverage
from ._images import encode_images
from ._load import from_pretrained
from ._patch import patch

__all__ = ["Coverage", "encode_images", "from_pretrained", "patch"]

Coverage.__module__ = __name__
