"""Writes labelled images as other tools save them."""

import io
import json
import tarfile
import zipfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from xml.sax.saxutils import escape, quoteattr

from PIL import Image

from input_pipelines.tables.writing import to_csv

Files = Mapping[str, bytes | str]


class Photo(NamedTuple):
    name: str
    content: bytes
    boxes: Sequence[tuple[str, int, int, int, int]]  # The label, left, top, right and bottom.

    @classmethod
    def of_class(cls, name: str, content: bytes, label: str) -> "Photo":
        return cls(name, content, [(label, 0, 0, *Image.open(io.BytesIO(content)).size)])

    @property
    def label(self) -> str:
        return self.boxes[0][0]

    @property
    def size(self) -> tuple[int, int]:
        return Image.open(io.BytesIO(self.content)).size

    @property
    def stem(self) -> str:
        return self.name.rpartition(".")[0]


def write(folder: Path, files: Files) -> Path:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(_as_bytes(content))
    return folder


def zipped(files: Files) -> bytes:
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(files: Files, compression: str = "gz") -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=f"w:{compression}") as archive:  # type: ignore[call-overload]
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(_as_bytes(content))
            archive.addfile(member, io.BytesIO(_as_bytes(content)))
    return buffer.getvalue()


def class_folders(photos: Sequence[Photo]) -> Files:
    return {f"{one.label}/{one.name}": one.content for one in photos}


def class_zips(photos: Sequence[Photo]) -> Files:
    return {
        f"{label}-samples.zip": zipped({p.name: p.content for p in photos if p.label == label})
        for label in _labels(photos)
    }


def studio_json(photos: Sequence[Photo]) -> Files:
    tasks = [
        {"id": at, "data": {"image": _upload(one)}, "annotations": [studio_answer(one.label)]}
        for at, one in enumerate(photos)
    ]
    return _images(photos) | {"project-1.json": json.dumps(tasks)}


def studio_answer(*choices: str, **facts: object) -> dict[str, object]:
    result = {"from_name": "kind", "type": "choices", "value": {"choices": choices}}
    return {"result": [result] if choices else [], "was_cancelled": False, **facts}


def studio_min(photos: Sequence[Photo]) -> Files:
    return _images(photos) | {"project-1.json": json.dumps(_studio_records(photos))}


def studio_csv(photos: Sequence[Photo]) -> Files:
    records = _studio_records(photos)
    rows: list[Sequence[object]] = [list(records[0]), *(list(one.values()) for one in records)]
    return _images(photos) | {"project-1.csv": to_csv(rows)}


def vertex_csv(photos: Sequence[Photo]) -> Files:
    rows = [("UNASSIGNED", f"gs://bucket/{one.name}", one.label) for one in photos]
    return _images(photos) | {"import.csv": to_csv(rows)}


def vertex_lines(photos: Sequence[Photo]) -> Files:
    lines = [
        {"imageGcsUri": f"gs://b/{p.name}", "classificationAnnotation": {"displayName": p.label}}
        for p in photos
    ]
    return _images(photos) | {"import.jsonl": "\n".join(map(json.dumps, lines))}


def parquet(photos: Sequence[Photo]) -> Files:
    names = _labels(photos)[::-1]
    numbers = [names.index(one.label) for one in photos]
    feature = {"_type": "ClassLabel", "names": names}
    return {"data/train-00000-of-00001.parquet": parquet_file(photos, numbers, feature)}


def parquet_file(photos: Sequence[Photo], labels: Sequence[object], feature: object) -> bytes:
    import pyarrow
    import pyarrow.parquet

    images = [{"bytes": one.content, "path": one.name} for one in photos]
    facts = {"info": {"features": {"image": {"_type": "Image"}, "kind": feature}}}
    columns = {"image": images, "kind": labels, "width": [one.size[0] for one in photos]}
    table = pyarrow.table(columns, metadata={"huggingface": json.dumps(facts)})
    pyarrow.parquet.write_table(table, buffer := io.BytesIO(), row_group_size=100)
    return buffer.getvalue()


def voc(photos: Sequence[Photo]) -> Files:
    files = _images(photos, "JPEGImages")
    for one in photos:
        size = "<size><width>{}</width><height>{}</height></size>".format(*one.size)
        objects = "".join(
            f"<object><name>{escape(label)}</name><bndbox><xmin>{left}</xmin><ymin>{top}</ymin>"
            f"<xmax>{right}</xmax><ymax>{bottom}</ymax></bndbox></object>"
            for label, left, top, right, bottom in one.boxes
        )
        files[f"Annotations/{one.stem}.xml"] = f"<annotation>{size}{objects}</annotation>"
    return files


def coco(photos: Sequence[Photo]) -> Files:
    names = ["all things", *_labels(photos)]  # Roboflow adds a category above the others.
    content = {
        "categories": [{"id": at, "name": name} for at, name in enumerate(names)],
        "images": [
            {"id": at, "file_name": one.name, "width": one.size[0], "height": one.size[1]}
            for at, one in enumerate(photos)
        ],
        "annotations": [
            {"image_id": at, "category_id": names.index(label), "bbox": [x, y, right - x, low - y]}
            for at, one in enumerate(photos)
            for label, x, y, right, low in one.boxes
        ],
    }
    return _images(photos) | {"annotations/instances.json": json.dumps(content)}


def yolo(photos: Sequence[Photo]) -> Files:
    names = _labels(photos)
    files = _images(photos) | {"data.yaml": f"names: {json.dumps(names, ensure_ascii=False)}\n"}
    for one in photos:
        width, height = one.size
        files[f"labels/{one.stem}.txt"] = "".join(
            f"{names.index(label)} {(left + right) / 2 / width:f} {(top + low) / 2 / height:f} "
            f"{(right - left) / width:f} {(low - top) / height:f}\n"
            for label, left, top, right, low in one.boxes
        )
    return files


def cvat(photos: Sequence[Photo]) -> Files:
    images = "".join(
        f'<image name={quoteattr(one.name)} width="{one.size[0]}" height="{one.size[1]}">'
        + "".join(
            f'<box label={quoteattr(label)} xtl="{left}" ytl="{top}" xbr="{right}" ybr="{low}"/>'
            for label, left, top, right, low in one.boxes
        )
        + "</image>"
        for one in photos
    )
    return _images(photos) | {"annotations.xml": f"<annotations>{images}</annotations>"}


def clip(pictures: Iterable[Image.Image], rate: int = 10, kind: str = "mp4") -> bytes:
    import av

    with av.open(buffer := io.BytesIO(), "w", kind) as file:
        file.metadata["title"] = "Caf\udce9"  # In Latin-1, as older cameras write it.
        stream = file.add_stream("libvpx" if kind == "webm" else "mpeg4", rate)
        assert isinstance(stream, av.VideoStream)
        for at, picture in enumerate(pictures):
            if not at:
                stream.width, stream.height, stream.bit_rate = *picture.size, 4_000_000
            file.mux(stream.encode(av.VideoFrame.from_image(picture)))
        file.mux(stream.encode())
    return buffer.getvalue()


Writer = Callable[[Sequence[Photo]], Files]
OF_BOXES: dict[str, Writer] = {"PASCAL VOC": voc, "COCO": coco, "YOLO": yolo, "CVAT": cvat}
WRITERS: dict[str, Writer] = {
    "Class folders": class_folders,
    "A zip": lambda photos: {"all.zip": zipped(class_folders(photos))},
    "A tar.gz": lambda photos: {"all.tar.gz": tarred(class_folders(photos))},
    "A zip a class": class_zips,
    "Label Studio JSON": studio_json,
    "Label Studio JSON-MIN": studio_min,
    "Label Studio CSV": studio_csv,
    "Vertex AI CSV": vertex_csv,
    "Vertex AI JSON Lines": vertex_lines,
    "Parquet": parquet,
    **OF_BOXES,
}


def _as_bytes(content: bytes | str) -> bytes:
    return content.encode() if isinstance(content, str) else content


def _labels(photos: Sequence[Photo]) -> list[str]:
    return sorted({box[0] for one in photos for box in one.boxes})


def _images(photos: Sequence[Photo], folder: str = "images") -> dict[str, bytes | str]:
    return {f"{folder}/{one.name}": one.content for one in photos}


def _upload(photo: Photo) -> str:
    return f"/data/upload/1/0a5d2f34-{photo.name}"


def _studio_records(photos: Sequence[Photo]) -> list[dict[str, object]]:
    return [
        {"image": _upload(one), "id": at, "kind": one.label, "annotator": 1, "annotation_id": at}
        for at, one in enumerate(photos)
    ]
