"""Anomalib's PatchCore with its defaults, on the same good images. It needs `anomalib`."""

import numpy as np
import torch
from anomalib.models.image.patchcore.torch_model import PatchcoreModel
from PIL import Image
from sklearn.metrics import roc_auc_score

from benchmarks import harness
from benchmarks.defects import SETS, images_of, ten_of

_SIDE, _CORESET_SHARE = 256, 0.1
_MEAN, _DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)


@torch.no_grad()
def one_draw(name: str, seed: int) -> harness.Scores:
    def pixels(path: object) -> torch.Tensor:
        picture = Image.open(str(path)).convert("RGB")
        values = np.asarray(picture.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR), np.float32)
        return torch.from_numpy((values / 255 - _MEAN) / _DEVIATION).permute(2, 0, 1)[None]

    torch.manual_seed(seed)
    model, good = PatchcoreModel(layers=["layer2", "layer3"]).train(), images_of(name, "train")
    for row in ten_of(name, seed):
        model(pixels(good[row]))
    model.subsample_embedding(_CORESET_SHARE)
    tests, model = images_of(name, "test"), model.eval()
    scores = [float(model(pixels(path)).pred_score) for path in tests]
    is_defect = [path.parent.name != "good" for path in tests]
    return {"from ten: auroc": 100 * roc_auc_score(is_defect, scores)}


if __name__ == "__main__":
    harness.report(harness.parser(__doc__, SETS, draws=1).parse_args(), one_draw)
