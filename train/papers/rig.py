"""The name under which the tasks import `TrainingContext`."""

from train.papers.context import TrainingContext

Rig = TrainingContext
