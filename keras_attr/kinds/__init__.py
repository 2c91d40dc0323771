"""The kinds of model. Each is a folder here, and one line in `KINDS`."""

from keras_attr.core.kind import Kind
from keras_attr.kinds.boxes.kind import BoxKind
from keras_attr.kinds.classes.kind import ClassKind
from keras_attr.kinds.columns.kind import ColumnKind
from keras_attr.kinds.defects.kind import DefectKind
from keras_attr.kinds.masks.kind import MaskKind
from keras_attr.kinds.numbers.kind import NumberKind
from keras_attr.kinds.tags.kind import TagKind
from keras_attr.kinds.zero_shot.kind import ZeroShotKind

KINDS: dict[str, Kind] = {
    kind.id: kind
    for kind in (
        ClassKind(),
        TagKind(),
        ColumnKind(),
        ZeroShotKind(),
        DefectKind(),
        NumberKind(),
        BoxKind(),
        MaskKind(),
    )
}
