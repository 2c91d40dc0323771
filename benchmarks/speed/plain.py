"""What a practitioner would write: transformers and scikit-learn, to a score and a saved model."""

import sys
from pathlib import Path

import joblib
import torch
import transformers
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

from benchmarks.speed import timing


@torch.inference_mode()
def main() -> None:
    paths, side = sorted(Path(sys.argv[1]).glob("*/*")), timing.IMAGE_SIZE
    dtype = torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32
    network = transformers.AutoModel.from_pretrained("facebook/dinov2-small", dtype=dtype)
    processor = transformers.AutoImageProcessor.from_pretrained(
        "facebook/dinov2-small", size={"height": side, "width": side}, do_center_crop=False
    )
    pixels = processor([Image.open(path).convert("RGB") for path in paths], return_tensors="pt")
    batches = pixels["pixel_values"].to(dtype).split(4)
    features = torch.cat([network(batch).pooler_output for batch in batches]).float().numpy()
    labels, model = [path.parent.name for path in paths], LogisticRegression(max_iter=1000)
    print(cross_val_score(model, features, labels).mean())
    joblib.dump(model.fit(features, labels), "plain.joblib")


if __name__ == "__main__":
    main()
