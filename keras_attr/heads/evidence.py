"""Says which views gave an answer, and where in the image their evidence lay."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from PIL import Image

from keras_attr.heads.details import LAYOUT_SIDE, colour_places
from keras_attr.heads.embedding import Blend, Embedder, Views, standardized

# By a view's inner name: its name in results, and in a sentence.
_NAMES = {
    "summary": ("summary", "the overall look"),
    "backbone": ("summary", "the overall look"),
    "reading": ("second_backbone", "what SigLIP sees"),
    "code": ("parts", "the look of the parts"),
    "contents": ("contents", "the things in view"),
    "texture": ("texture", "texture"),
    "layout": ("layout", "where things lie"),
    "colour": ("colour", "colour"),
}
_MOSTLY, _WORTH_NAMING = 0.6, 0.15


class Evidence(NamedTuple):
    """Each view's share in an answer's lead, and a map `[H, W]` of it that peaks at 1."""

    views: dict[str, float]
    places: np.ndarray


def named_shares(shares: Mapping[str, float]) -> dict[str, float]:
    """Returns the shares under the names that users see, the largest first."""
    ranked = sorted(shares, key=lambda view: -shares[view])
    return {_NAMES[view][0]: float(shares[view]) for view in ranked}


def in_words(named: Mapping[str, float]) -> str:
    """Such as "mostly by colour", from what `named_shares` gives."""
    words = dict(_NAMES.values())
    first, *others = [
        words[name] for rank, name in enumerate(named) if not rank or named[name] >= _WORTH_NAMING
    ]
    if max(named.values()) >= _MOSTLY or not others:
        return f"mostly by {first}"
    return f"by {', '.join([first, *others[:-1]])} and {others[-1]}"


def evidence_for(
    embedder: Embedder, lead: np.ndarray, features: Views, pixels: np.ndarray
) -> Evidence:
    """Returns each view's share in one image's answer, and a map of the evidence.

    `features` is a batch of one. The score along `lead` is a sum over the views' numbers, so each
    share is exact. The map spreads it over the places that contributed to the view.
    """
    blend = embedder.projections[0]
    assert isinstance(blend, Blend)
    views, blocks = embedder.views(features), blend.blocks()
    scaled = blend.scaled(views)[0]
    direction = blend.folded(lead[None, : len(scaled)])[0][:, 0]
    terms = {view: (scaled * direction)[block] for view, block in blocks.items()}
    slopes = {view: direction[blocks[view]] * factors for view, _, factors in blend.scalings}

    attention = views["attention"][0] if views["attention"].size else np.ones((1, 1, 1))
    by_part = terms["code"].reshape(len(attention), -1).sum(axis=1) / attention.sum(axis=(1, 2))
    middle_maps = features["middle_maps" if "middle_maps" in features else "maps"][0]
    # The second backbone gives no map, so its share lies where the first one's does.
    first = "backbone" if "backbone" in terms else "summary"
    overall = terms[first].sum() + np.sum(terms.get("reading", 0))
    grids = [
        overall * _agreeing(features["maps"][0], slopes[first]),
        terms["contents"].sum() * _agreeing(features["maps"][0], slopes["contents"]),
        terms["texture"].sum() * _agreeing(middle_maps, slopes["texture"]),
        np.tensordot(by_part, attention, 1),
        terms["layout"].reshape(LAYOUT_SIDE, LAYOUT_SIDE, -1).sum(axis=-1),
        colour_places(pixels, terms["colour"]),
    ]
    places = np.sum([_regridded(grid, middle_maps.shape[:2]) for grid in grids], axis=0).clip(0)
    leads = {view: max(float(term.sum()), 0.0) for view, term in terms.items()}
    total = sum(leads.values()) + 1e-12
    shares = named_shares({view: amount / total for view, amount in leads.items()})
    return Evidence(shares, places / (places.max() + 1e-12))


def _agreeing(maps: np.ndarray, slope: np.ndarray) -> np.ndarray:
    """Returns a map that sums to 1, of the cells that lie furthest along `slope`."""
    along = maps @ slope[: maps.shape[-1]]
    excess = standardized(along.ravel() / (along.std() + 1e-12)).clip(0) + 1e-6
    return (excess / excess.sum()).reshape(along.shape)


def _regridded(grid: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Resizes a grid, and keeps its sum."""
    height, width = shape
    picture = Image.fromarray(grid.astype(np.float32))
    picture = picture.resize((width, height), Image.Resampling.BILINEAR)
    return np.asarray(picture) * grid.size / (height * width)
