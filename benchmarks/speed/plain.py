"""What a practitioner would write: transformers and scikit-learn, to a score and a saved model."""

import sys
from pathlib import Path

import joblib
import numpy as np
import torch
import transformers
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

from benchmarks.speed import timing


@torch.inference_mode()
def summaries(name: str, images: list[Image.Image]) -> np.ndarray:
    side = timing.IMAGE_SIZE
    dtype = torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32
    loader = transformers.SiglipVisionModel if "siglip" in name else transformers.AutoModel
    network = loader.from_pretrained(name, dtype=dtype)
    processor = transformers.AutoImageProcessor.from_pretrained(
        name, size={"height": side, "width": side}, do_center_crop=False
    )
    batches = processor(images, return_tensors="pt")["pixel_values"].to(dtype).split(4)
    return torch.cat([network(batch).pooler_output for batch in batches]).float().numpy()


def main() -> None:
    """Takes a folder, and then the backbones' names."""
    paths = sorted(Path(sys.argv[1]).glob("*/*"))
    images = [Image.open(path).convert("RGB") for path in paths]
    features = np.hstack([summaries(name, images) for name in sys.argv[2:]])
    labels, model = [path.parent.name for path in paths], LogisticRegression(max_iter=1000)
    print(cross_val_score(model, features, labels).mean())
    joblib.dump(model.fit(features, labels), "plain.joblib")


if __name__ == "__main__":
    main()
