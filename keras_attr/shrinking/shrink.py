"""Makes a student, scores it beside its teacher, and writes it as a model of its own."""

import dataclasses
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from keras_attr.core.cross_validation import FitResult, on_one_blas_thread
from keras_attr.core.dataset import Dataset
from keras_attr.core.fit import fit
from keras_attr.core.model import FittedState, Model
from keras_attr.core.training import FitRecipe
from keras_attr.errors import UsageError
from keras_attr.evaluation.folds import deal_folds
from keras_attr.export.release import Released, release
from keras_attr.kinds import KINDS
from keras_attr.shrinking.answers import Teacher, student_dataset
from keras_attr.shrinking.images import Images, gather
from keras_attr.shrinking.report import Outcome
from keras_attr.shrinking.students import SmallStudent, Student
from keras_attr.shrinking.tiny import USUAL_STEPS, TinyStudent
from keras_attr.store import versions
from keras_attr.store.manifest import Manifest
from keras_attr.store.version import Version

SIZES = ("small", "tiny")
_MOST_STEPS = 1_000_000
_FOLDS, _FEWEST_GROUPS, _FEWEST_HELD_OUT = 5, 8, 4
_MOST_HELD_OUT_UNLABELLED = 300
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
    if others or folder.is_file() or any(map(versions.is_version, (folder, *folder.parents))):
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
    cache_dir: Path,
    force: bool = False,
) -> Released:
    """Writes the student as the next version in the `folder` that `folder_for` gave."""
    student: Student = (
        TinyStudent(
            cache_dir,
            folder / "tensorboard" / time.strftime("%Y-%m-%d-%H%M%S"),
            steps or USUAL_STEPS,
        )
        if size == "tiny"
        else SmallStudent(cache_dir)
    )
    images = gather(Model(version.pipeline, version.state), piles, cache_dir)
    originals = len(images)
    held_out = _held_out(images, student)
    is_labelled = held_out[0][0] < len(images.labelled)
    if not is_labelled:
        images = images.without_labels()
    scored = np.concatenate(held_out)
    croppable = images.have_files
    if student.held_out_share < 1:
        croppable = croppable[~np.isin(images.groups[croppable], images.groups[scored])]
    images = images.with_crops(croppable, student.fewest_images - len(croppable))

    teacher = Teacher(images, cache_dir)
    pipeline, embedder, views = student.viewed(images, teacher, scored)
    by_fold = [(rows, teacher.answers(rows)) for rows in held_out]
    final, seen = teacher.answers(), student.can_view(images)
    dataset = student_dataset(images, seen, views, final, by_fold)
    recipe = FitRecipe(
        embedder=embedder, policy=teacher.recipe.policy, settings=teacher.recipe.settings
    )
    result = fit(dataset, KINDS[version.manifest.kind], recipe)
    model = Model(pipeline, _with_light(result, images))
    if not is_labelled:  # Agreeing with the teacher is no ground for a promise.
        model = Model(pipeline, model.state.with_head(policy=model.state.head.policy.unproven()))
    outcome = Outcome(
        student.title,
        images.teacher,
        model,
        result,
        [answers.record for _, answers in by_fold] if is_labelled else [],
        pile=originals - len(images.labelled) if is_labelled else originals,
        crops=len(images) - originals,
        strangers=len(np.setdiff1d(np.arange(originals), final.rows)),
    )
    return release(model, _manifest(version, size, outcome), folder, cache_dir, force)


def _held_out(images: Images, student: Student) -> list[np.ndarray]:
    """Returns each fold's images: labelled ones if there are enough, and else some of the pile."""
    seen, labelled = student.can_view(images), images.labelled
    strata = np.zeros(len(images), int)
    strata[: len(labelled)] = labelled.labels.strata
    for rows in (seen[seen < len(labelled)], seen[seen >= len(labelled)]):
        if len(set(images.groups[rows])) < _FEWEST_GROUPS:
            continue
        share = student.held_out_share
        if rows[0] >= len(labelled):
            share = min(share, _MOST_HELD_OUT_UNLABELLED / len(rows))
        if share < 1:
            parts = deal_folds(rows, strata, images.groups, max(round(1 / share), 2), 0)
            rows = parts[0].held_out if parts else rows[:0]
            strata = 0 * strata  # The other parts have an image of each class.
        if len(set(images.groups[rows])) >= _FEWEST_HELD_OUT and (
            folds := deal_folds(rows, strata, images.groups, _FOLDS, 0)
        ):
            return [fold.held_out for fold in folds]
    raise UsageError(
        "There are too few images to teach and score a student. Give a larger pile, and the folder "
        "that the model learned from, whose pictures this machine's cache may lack."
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
