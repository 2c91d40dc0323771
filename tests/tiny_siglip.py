"""A SigLIP with random weights, in Hugging Face's layout."""

import json
import string

import numpy as np
import safetensors.numpy
import sentencepiece

WIDTH, SIZE, SIDE, TOKENS = 32, 16, 4, 32


def write(folder, size=SIZE):
    folder.mkdir()
    patch = size // SIDE
    with (folder / "spiece.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter([" ".join(string.ascii_lowercase + string.digits)]),
            model_writer=file,
            model_type="char",
            minloglevel=2,
        )
    sizes = {"hidden_size": WIDTH, "intermediate_size": WIDTH, "num_attention_heads": 2}
    sizes |= {"num_hidden_layers": 1, "image_size": size, "patch_size": patch, "vocab_size": 64}
    sizes |= {"max_position_embeddings": TOKENS}
    config = {"model_type": "siglip", "vision_config": sizes, "text_config": sizes}
    (folder / "config.json").write_text(json.dumps(config))

    block = [f"self_attn.{name}_proj" for name in ("q", "k", "v", "out")] + ["mlp.fc1", "mlp.fc2"]
    dense = ["text_model.head", "vision_model.head.attention.out_proj"]
    dense += ["vision_model.head.mlp.fc1", "vision_model.head.mlp.fc2"]
    norms = [
        "text_model.final_layer_norm",
        "vision_model.post_layernorm",
        "vision_model.head.layernorm",
    ]
    for tower in ("text_model", "vision_model"):
        dense += [f"{tower}.encoder.layers.0.{name}" for name in block]
        norms += [f"{tower}.encoder.layers.0.layer_norm{number}" for number in (1, 2)]
    shapes = {f"{name}.weight": (WIDTH, WIDTH) for name in dense} | {
        "text_model.embeddings.token_embedding.weight": (64, WIDTH),
        "text_model.embeddings.position_embedding.weight": (TOKENS, WIDTH),
        "vision_model.embeddings.patch_embedding.weight": (WIDTH, 3, patch, patch),
        "vision_model.embeddings.patch_embedding.bias": (WIDTH,),
        "vision_model.embeddings.position_embedding.weight": (SIDE**2, WIDTH),
        "vision_model.head.probe": (1, 1, WIDTH),
        "vision_model.head.attention.in_proj_weight": (3 * WIDTH, WIDTH),
        "vision_model.head.attention.in_proj_bias": (3 * WIDTH,),
    }
    rng = np.random.default_rng(0)
    tensors = {name: rng.normal(0, WIDTH**-0.5, shape) for name, shape in shapes.items()}
    tensors |= {f"{name}.bias": np.zeros(WIDTH) for name in dense + norms}
    tensors |= {f"{name}.weight": np.ones(WIDTH) for name in norms}
    tensors = {name: value.astype(np.float32) for name, value in tensors.items()}
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    return folder
