"""Plans each batch's rows, and loads them with tf.data on every replica."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

# Takes one replica's share of a batch's rows and a seed that is its alone; gives the batch.
Assemble = Callable[[Any, Any], Any]


def shuffled(
    rows: np.ndarray,
    steps: int,
    batch_size: int,
    rng: np.random.Generator,
    balance: np.ndarray | None = None,
) -> np.ndarray:
    """Returns an epoch's `[steps, batch_size]` rows. If there are few, they repeat evenly.

    Given the rows' labels as `balance`, every class is drawn equally often.
    """
    total = steps * batch_size

    def repeated(pool: np.ndarray, count: int) -> np.ndarray:
        passes = np.tile(pool, (-(-count // len(pool)), 1))
        return rng.permuted(passes, axis=1).ravel()[:count]

    if balance is None:
        return repeated(rows, total).reshape(steps, batch_size)
    classes = np.unique(balance)
    each = -(-total // len(classes))
    drawn = np.concatenate([repeated(rows[balance == label], each) for label in classes])
    return rng.permutation(drawn)[:total].reshape(steps, batch_size)


def in_order(rows: np.ndarray, batch_size: int) -> np.ndarray:
    """Returns `[steps, batch_size]` rows. The last batch is padded with repeats."""
    return np.resize(rows, (-(-len(rows) // batch_size), batch_size))


def distribute(
    strategy: tf.distribute.Strategy,
    plan: Any,
    assemble: Assemble,
    seed: int = 0,
    first_step: int = 0,
) -> Any:
    """A distributed data set in which each worker loads only its replicas' share of each batch.

    `plan` is an array of rows `[steps, global batch]`, or a tuple of them.
    """

    def pipeline(context: tf.distribute.InputContext) -> tf.data.Dataset:
        replicas = context.num_replicas_in_sync
        local = replicas // context.num_input_pipelines

        def share(element: Any, rows: Any) -> Any:
            replica = context.input_pipeline_id * local + element % local
            step = first_step + element // local

            def replica_part(batch: Any) -> Any:
                size = batch.shape[0]
                part = batch[replica * size // replicas : (replica + 1) * size // replicas]
                return part if size % replicas else tf.ensure_shape(part, [size // replicas])

            replica_seed = tf.stack([tf.constant(seed, tf.int64), step * replicas + replica])
            return assemble(tf.nest.map_structure(replica_part, rows), replica_seed)

        repeated = tf.nest.map_structure(lambda rows: np.repeat(rows, local, axis=0), plan)
        dataset = tf.data.Dataset.from_tensor_slices(repeated).enumerate()
        # A fixed, small read-ahead bounds memory, whatever the size of a batch.
        return dataset.map(share, num_parallel_calls=2 * local).prefetch(local)

    return strategy.distribute_datasets_from_function(pipeline)
