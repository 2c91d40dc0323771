import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_attr.losses import masked_multilabel_loss
from keras_attr.models import AttentionTransfer, DomainConfusion, TargetOnly

RNG = np.random.default_rng(0)
TARGET, SOURCE = RNG.normal(size=(2, 32, 6)).astype("float32")
BATCH = {
    "target": TARGET,
    # The last attribute has no positives.
    "target_labels": np.column_stack([TARGET[:, :2] > 0, np.zeros(32)]),
    "source": SOURCE,
    "source_labels": np.where(RNG.random((32, 4)) < 0.3, -1, SOURCE[:, :4] > 0),
}
MODELS = {
    "attention": lambda: AttentionTransfer(3, 4, units=8, own_columns=[3, -1, -1], l2=1e-4),
    "target-only": lambda: TargetOnly(3, units=8),
    "confusion": lambda: DomainConfusion(3, 4, units=8),
}


def built(name):
    keras.utils.set_random_seed(0)
    model = MODELS[name]()
    model(TARGET)
    model.compile(keras.optimizers.Adam(0.05))
    return model


@pytest.mark.parametrize("name", MODELS)
def test_model_fits_folds_into_one_matrix_and_reloads(name):
    model = built(name)
    model.fit(tf.data.Dataset.from_tensors(BATCH).repeat(80), verbose=0)
    logits = model(TARGET).numpy()
    assert ((logits > 0) == BATCH["target_labels"]).mean() > 0.9
    kernel, bias = model.fold()
    np.testing.assert_allclose(TARGET @ kernel + bias, logits, atol=1e-4)
    model.save("model.keras")
    np.testing.assert_array_equal(keras.saving.load_model("model.keras")(TARGET), logits)


@pytest.mark.parametrize("name", MODELS)
def test_a_batch_without_labels_stays_finite(name):
    model = built(name)
    blank = BATCH | {"target_labels": -np.ones((32, 3)), "source_labels": -np.ones((32, 4))}
    assert np.isfinite(model.train_step(blank)["loss"])
    assert all(np.isfinite(weight).all() for weight in model.get_weights())


def test_the_three_losses_are_weighted_as_in_the_paper():
    model = built("attention")
    combined = masked_multilabel_loss(BATCH["target_labels"], model(TARGET))
    source = masked_multilabel_loss(BATCH["source_labels"], model.source(model.embedding(SOURCE)))
    target = masked_multilabel_loss(BATCH["target_labels"], model.target(model.embedding(TARGET)))
    expected = float(combined + 0.1 * source + 0.1 * target)
    assert float(model.test_step(BATCH)["loss"]) == pytest.approx(expected)


def test_the_domain_loss_moves_its_classifier_and_confusion_moves_the_embedding():
    model = built("confusion")
    with tf.GradientTape(persistent=True) as tape:
        terms = model._terms(BATCH)
    watched = [model.domain_kernel, model.embedding.kernel]
    assert [g is None for g in tape.gradient(terms["domain"], watched)] == [False, True]
    assert [g is None for g in tape.gradient(terms["confusion"], watched)] == [True, False]


@pytest.mark.parametrize("name", MODELS)
def test_fit_builds_the_model_and_validates_on_the_target_alone(name):
    model = MODELS[name]()
    model.compile("sgd", metrics=[keras.metrics.BinaryAccuracy(threshold=0)])
    validation = TARGET, BATCH["target_labels"]
    batches = tf.data.Dataset.from_tensors(BATCH)
    history = model.fit(batches, validation_data=validation, shuffle=False, verbose=0).history
    model.export("saved", verbose=False)
    saved = tf.saved_model.load("saved")
    accuracy = np.mean((saved.serve(TARGET) > 0) == BATCH["target_labels"].astype(bool))
    assert history["val_binary_accuracy"] == [pytest.approx(accuracy)]
