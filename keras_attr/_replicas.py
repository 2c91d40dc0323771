"""What layers and losses need to know under tf.distribute."""

import tensorflow as tf

from keras_attr._types import Tensor


def replica_count() -> int:
    return tf.distribute.get_strategy().num_replicas_in_sync


def replica_id() -> Tensor:
    context = tf.distribute.get_replica_context()
    return context.replica_id_in_sync_group if context and replica_count() > 1 else 0


def sum_over_replicas(value: Tensor) -> Tensor:
    context = tf.distribute.get_replica_context()
    return context.all_reduce("SUM", value) if context and replica_count() > 1 else value


def share_of_mean(values: Tensor, weights: Tensor | None = None) -> Tensor:
    """This replica's share of the mean over the global batch; optimisers add the shares up."""
    weights = tf.ones_like(values) if weights is None else weights
    total = sum_over_replicas(tf.stop_gradient(tf.reduce_sum(weights)))
    return tf.math.divide_no_nan(tf.reduce_sum(values * weights), total)


def mean_for_add_loss(values: Tensor) -> Tensor:
    """The mean over the global batch, in the form that `Layer.add_loss` needs.

    Replicas take turns, and share one list of a layer's losses, which each clears as it starts.
    The sum over replicas here lets all start before any adds. Each then adds its own gradient,
    which Keras divides by their number, and only the first adds the value.
    """
    share = share_of_mean(values)
    if replica_count() == 1:
        return share
    fixed = tf.stop_gradient(share)
    value = sum_over_replicas(fixed) * tf.cast(tf.equal(replica_id(), 0), share.dtype)
    return replica_count() * (share - fixed) + value
