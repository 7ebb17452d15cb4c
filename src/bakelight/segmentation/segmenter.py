"""SAM 2.1 (Ravi et al. 2024), on one picture at a time."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from bakelight.compute.dense import dense_dtype, new_tensor
from bakelight.errors import Unavailable
from bakelight.hub import model_file, require_extra

MODEL = "facebook/sam2.1-hiera-tiny"
_SIDE = 1024
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Candidate(NamedTuple):
    """One mask that the model proposes."""

    logits: NDArray[np.float32]  # a square that covers the picture; positive on the object
    confidence: float


class Segmenter:
    """The model, loaded on the current device."""

    def __init__(self, folder: Path | None) -> None:
        """`folder` holds the model's `config.json` and `model.safetensors`."""
        require_extra("object", "--object", "transformers")
        import transformers

        _, weights = (model_file(MODEL, name, folder) for name in ("config.json", "model.safetensors"))
        verbosity, bars = transformers.logging.get_verbosity(), transformers.logging.is_progress_bar_enabled()
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            model = transformers.Sam2Model.from_pretrained(weights.parent, use_safetensors=True)
        except Exception as error:  # the library raises many kinds
            raise Unavailable(
                f"{weights.parent}: does not hold SAM 2.1 ({error}).", f"Use the files of {MODEL}."
            ) from error
        finally:
            transformers.logging.set_verbosity(verbosity)
            if bars:
                transformers.logging.enable_progress_bar()
        self._model = model.eval().to(new_tensor(0).device)

    @torch.no_grad()
    def segment(self, picture: Image.Image, point: ArrayLike | None, box: ArrayLike | None = None) -> list[Candidate]:
        """Propose masks for a point, a box or both, which are in fractions of the picture's sides."""
        rgb = new_tensor(np.asarray(picture.convert("RGB").resize((_SIDE, _SIDE), Image.Resampling.BILINEAR))) / 255
        pixels = ((rgb - new_tensor(_MEAN)) / new_tensor(_DEVIATION)).permute(2, 0, 1)[None]
        with torch.autocast(pixels.device.type, torch.bfloat16, enabled=dense_dtype() == torch.bfloat16):
            embeddings = self._model.get_image_embeddings(pixels)
        prompts = {} if box is None else {"input_boxes": new_tensor(box).reshape(1, 1, 4) * _SIDE}
        if point is not None:
            prompts |= {
                "input_points": new_tensor(point).reshape(1, 1, 1, 2) * _SIDE,
                "input_labels": new_tensor([[[1]]], np.int64),
            }
        answer = self._model(image_embeddings=[level.float() for level in embeddings], **prompts)
        masks, scores = answer.pred_masks[0, 0].cpu().numpy(), answer.iou_scores[0, 0].tolist()
        return list(map(Candidate, masks, scores))
