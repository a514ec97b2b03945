"""PyTorch's tensors as input. They are known by their methods, so PyTorch is never imported."""

from typing import Any

from manyclass._core.deferred import sparse


def untensored(value: Any) -> Any:
    """A tensor as an array, which shares its memory if it can, or as a sparse matrix.

    Half precision becomes float32, since NumPy lacks bfloat16. Anything else is left as it is.
    """
    if not hasattr(type(value), "requires_grad"):
        return value
    tensor = value.detach().cpu()
    if tensor.is_floating_point() and tensor.element_size() < 4:
        tensor = tensor.float()
    if "sparse" not in str(tensor.layout):
        return tensor.numpy()
    tensor = tensor.to_sparse().coalesce()
    return sparse.csr_matrix((tensor.values().numpy(), tensor.indices().numpy()), tensor.shape)
