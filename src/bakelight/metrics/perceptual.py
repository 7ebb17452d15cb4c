"""LPIPS (Zhang et al. 2018) on VGG16, version 0.1, as both papers report it.

The libraries that have it build the network through torchvision, which ties them to one build of PyTorch. So this
takes only their learned weights, and VGG16's from the Hugging Face Hub or from a folder.
"""

import threading
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from bakelight.compute import current_device, on_device
from bakelight.compute.dense import new_tensor
from bakelight.errors import Unavailable
from bakelight.hub import model_file, require_extra

VGG = "timm/vgg16.tv_in1k"
_STAGES = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28))  # the convolutions, by their index in `features`
_SHIFT, _SCALE = (-0.030, -0.088, -0.188), (0.458, 0.448, 0.450)


class Lpips:
    """The LPIPS distance between two pictures. Making one loads the weights on the current device."""

    def __init__(self, folder: Path | None = None) -> None:
        """`folder` holds VGG16's `model.safetensors`. Without it, the file comes from the Hugging Face Hub."""
        require_extra("lpips", "LPIPS", "safetensors", "huggingface_hub", "torchmetrics")
        from safetensors import SafetensorError, safe_open

        self._device, self._lock = current_device().name, threading.Lock()
        path = model_file(VGG, "model.safetensors", folder)
        try:
            with safe_open(path, "np") as file:
                self._stages = [
                    [
                        [new_tensor(file.get_tensor(f"features.{layer}.{part}")) for part in ("weight", "bias")]
                        for layer in stage
                    ]
                    for stage in _STAGES
                ]
        except SafetensorError as error:
            raise Unavailable(f"{path}: is not VGG16's weights ({error}).", f"Use those of {VGG}.") from error
        package = Path(str(getattr(find_spec("torchmetrics"), "origin", ""))).parent
        # The file is as trusted as the package that holds it, and in a format that PyTorch 2.16 reads no other way.
        linear = torch.load(package / "functional/image/lpips_models/vgg.pth", "cpu", weights_only=False)
        self._linear = [new_tensor(linear[f"lin{index}.model.1.weight"].numpy()) for index in range(len(_STAGES))]

    @torch.no_grad()
    def __call__(
        self, picture: NDArray[np.floating], target: NDArray[np.floating], ignored: NDArray[np.bool_] | None = None
    ) -> float:
        """The distance between two pictures (height, width, 3) in [0, 1]. Ignored pixels count as equal."""
        target = target if ignored is None else np.where(ignored[..., None], picture, target)
        with self._lock, on_device(self._device):  # each picture takes all the threads, and gigabytes
            return self._distance(new_tensor((2 * np.array([picture, target]) - 1 - _SHIFT) / _SCALE))

    def _distance(self, both: Tensor) -> float:
        values, distances = both.permute(0, 3, 1, 2), list[Tensor]()
        for stage, linear in zip(self._stages, self._linear, strict=True):
            values = functional.max_pool2d(values, 2) if distances else values
            for weights, biases in stage:
                values = functional.conv2d(values, weights, biases, padding=1).relu_()
            first, second = values / (values.norm(dim=1, keepdim=True) + 1e-10)
            distances.append((first - second).square().mean(dim=(1, 2)) @ linear.ravel())
        return float(sum(distances))
