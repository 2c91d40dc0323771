"""Makes a student, scores it beside its teacher, and writes it as a model of its own."""

import dataclasses
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from keras_attr.blas import on_one_blas_thread
from keras_attr.core.cross_validation import FitResult
from keras_attr.core.dataset import Dataset
from keras_attr.core.fit import fit
from keras_attr.core.model import FittedState, Model
from keras_attr.core.training import FitRecipe
from keras_attr.errors import UsageError
from keras_attr.export.release import Released, release
from keras_attr.features.cache import default_cache_dir
from keras_attr.kinds import KINDS
from keras_attr.shrinking.answers import Teacher, student_dataset
from keras_attr.shrinking.images import Images, gather
from keras_attr.shrinking.report import Outcome
from keras_attr.shrinking.split import split_of
from keras_attr.shrinking.students import SmallStudent, Student
from keras_attr.shrinking.tiny import USUAL_STEPS, TinyStudent
from keras_attr.store import versions
from keras_attr.store.manifest import MANIFEST, Manifest
from keras_attr.store.version import Version

SIZES = ("small", "tiny")
_MOST_STEPS = 1_000_000
_FACTS_OF_THE_TEACHER = ("identity", "dataset", "origin", "kept_examples", "options", "labels")


def folder_for(teacher: Version, size: str, steps: int | None, out: Path | None) -> Path:
    """Returns the student's folder. It refuses what can be refused before any image is read."""
    manifest, kind = teacher.manifest, KINDS[teacher.manifest.kind]
    if size not in SIZES:
        raise UsageError(f"A model shrinks to {' or '.join(SIZES)}. Received: {size!r}")
    if steps is not None and (size != "tiny" or not 1 <= steps <= _MOST_STEPS):
        raise UsageError(f"Only a tiny student is trained in steps, from 1 to {_MOST_STEPS:,}.")
    if not kind.climbs:
        raise UsageError(
            "Only models of classes, tags, label columns and numbers can be shrunk. "
            f"This one {kind.purpose}."
        )
    if manifest.teacher:
        raise UsageError(f"{teacher.path} is a student already. Shrink its teacher.")
    if teacher.is_older:
        raise UsageError(
            f"{teacher.path} is from an earlier release. `keras-attr export RUN_FOLDER` writes a "
            "version that can be shrunk."
        )
    if out is None and versions.number(teacher.path) is None:
        raise UsageError(f"{teacher.path} was renamed, so say where its student goes with --out.")
    home = teacher.path.resolve().parent
    folder = out or home.with_name(f"{home.name}-{size}")
    others = [found for found in versions.versions(folder) if not Manifest.read(found).teacher]
    is_in_version = any((place / MANIFEST).is_file() for place in (folder, *folder.parents))
    if others or folder.is_file() or is_in_version:
        raise UsageError(
            f"{folder} holds something that a student may not replace. Choose another --out."
        )
    return folder


@on_one_blas_thread
def shrink(
    version: Version,
    piles: Sequence[Dataset],
    size: str,
    steps: int | None,
    folder: Path,
    force: bool = False,
) -> Released:
    """Writes the student as the next version in the `folder` that `folder_for` gave."""
    cache_dir, log_dir = default_cache_dir(), folder / "tensorboard" / time.strftime("%F-%H%M%S")
    student = (
        TinyStudent(cache_dir, log_dir, steps or USUAL_STEPS)
        if size == "tiny"
        else SmallStudent(cache_dir)
    )
    images = gather(Model(version.pipeline, version.state), piles, cache_dir)
    outcome = _taught(student, images, cache_dir)
    return release(outcome.student, _manifest(version, size, outcome), folder, cache_dir, force)


def _taught(student: Student, images: Images, cache_dir: Path) -> Outcome:
    split = split_of(images, student.can_view(images), student.held_out_share)
    if not split.has_labels:
        images = images.without_labels()
    originals, kept_back = len(images), split.spare
    if student.held_out_share < 1:
        kept_back = np.concatenate([split.spare, split.scored])
    croppable = images.apart_from(kept_back, among=images.have_files)
    images = images.with_crops(croppable, student.fewest_images - len(images.have_files))

    teacher = Teacher(images, cache_dir)
    pipeline, embedder, views = student.viewed(images, teacher, split)
    final, by_fold = teacher.answers(), list(map(teacher.answers, split.folds))
    dataset = student_dataset(images, student.can_view(images), views, split, final, by_fold)
    rules = teacher.recipe
    recipe = FitRecipe(embedder=embedder, policy=rules.policy, settings=rules.settings, refit=True)
    result = fit(dataset, KINDS[images.teacher.state.head.kind], recipe)
    state = _with_light(result, images)
    if not split.has_labels:  # Agreeing with the teacher is no ground for a promise.
        state = state.with_head(policy=state.head.policy.unproven())
    return Outcome(
        student.title,
        images.teacher,
        Model(pipeline, state),
        result,
        [answers.record for answers in by_fold] if split.has_labels else [],
        pile=originals - len(images.labelled),
        crops=len(images) - originals,
        strangers=len(np.setdiff1d(np.arange(originals), final.rows)),
    )


def _with_light(result: FitResult, images: Images) -> FittedState:
    """Records the light and focus of the support set, against which drift is watched."""
    state, rows = result.state, images.have_files
    rows = rows[np.isin(images.digests[rows], state.support.images.digests)]
    thumbnails = images.dataset(rows).thumbnails() if len(rows) else {}
    files = ((images.digests[row], images.files[row]) for row in rows)
    support = state.support.with_light({d: thumbnails[file.digest] for d, file in files if file})
    # It has learned from all that its teacher has.
    digests = np.array([*images.teacher.state.support.trained_on, *images.digests])
    return dataclasses.replace(state, support=support.having_seen(digests))


def _manifest(teacher: Version, size: str, outcome: Outcome) -> Manifest:
    model, expected, known = outcome.student, outcome.expected, teacher.manifest
    run = {key: known.run[key] for key in _FACTS_OF_THE_TEACHER if key in known.run}
    warning = known.warning or (expected and expected.warning())
    run |= {
        "precision": model.pipeline.backbone.precision,
        "expected": expected and dataclasses.asdict(expected),
        "warnings": [warning] if warning else [],
    }
    return dataclasses.replace(
        Manifest.of(KINDS[known.kind].task, model.pipeline, model.state.head, run),
        changes=[f"shrunk to {size} from version {teacher.path.resolve().name} of its teacher"],
        teacher=teacher.path.resolve().parent.name,
        report=outcome.sentences(),
    )
