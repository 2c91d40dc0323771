"""What every stage of training by gradient has to hand."""

import dataclasses
import logging
from typing import Any

from keras_attr.backbones import Backbone
from keras_attr.core.model import FeaturePipeline, FittedState, Model
from keras_attr.errors import InputError
from keras_attr.features import hardware
from keras_attr.features.encoder import Encoder
from keras_attr.preprocessing.contrast import Levels
from keras_attr.reporting.findings import Findings
from train.experiment.context import RunContext
from train.experiment.outcome import Outcome
from train.papers.backbones import Backbones
from train.papers.cluster import Cluster, connect
from train.papers.settings import TrainingKind

_LOG = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class TrainingContext(RunContext[TrainingKind]):
    cluster: Cluster
    backbones: Backbones = dataclasses.field(kw_only=True)

    @classmethod
    def of(cls, context: RunContext[TrainingKind]) -> "TrainingContext[TrainingKind]":
        recipe = context.recipe
        cluster = connect(context.request.strategy)
        if recipe.batch_size < cluster.replicas:
            raise InputError(
                f"batch_size must be at least the number of devices, {cluster.replicas}."
            )
        backbones = Backbones(context, cluster)
        engine = (
            "ONNX Runtime" if backbones.engine == "onnx" else hardware.precision(recipe.precision)
        )
        _LOG.info(
            "Recipe %s; backbone %s at %d px in %s; devices: %d %s.",
            *(context.request.recipe, recipe.backbone, recipe.image_size, engine),
            *(cluster.replicas, cluster.device_kind),
        )
        shared: dict[str, Any] = vars(context) | {"cluster": cluster}
        return cls(**shared, backbones=backbones)

    def outcome(
        self,
        trained: Backbone | None,
        state: FittedState,
        findings: Findings,
        levels: Levels | None,
        reader: Encoder | None = None,
    ) -> Outcome:
        """`trained` is the backbone that the training step ran, if it ran one."""
        pipeline = FeaturePipeline(self.backbones.for_export(trained), reader, levels)
        precision = hardware.precision(self.recipe.precision) if trained else None
        devices, kind = self.cluster.replicas, self.cluster.device_kind
        return Outcome(Model(pipeline, state), findings, False, devices, kind, precision)
