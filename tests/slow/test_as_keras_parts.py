"""Every public layer, loss and model works wherever one of Keras's own would."""

import doctest
import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_attr import Classifier, backbones, layers, losses, models
from tests.support import python

pytestmark = pytest.mark.filterwarnings("ignore:`shuffle=True`", "error:Gradients do not exist")

PUBLIC = {
    name: getattr(package, name)
    for package in (backbones, layers, losses, models)
    for name in package.__all__
} | {"Classifier": Classifier}
RNG = np.random.default_rng(0)
COUNT = 8


def noise(*shape):
    return RNG.normal(size=(COUNT, *shape)).astype("float32")


VECTORS, MAPS, PIXELS = noise(5), noise(3, 3, 5), 128 + 30 * noise(4, 4, 3)
FEATURES = {"maps": MAPS, "summary": VECTORS}
CLASSES = np.arange(COUNT) % 3
TAGS = RNG.integers(-1, 2, (COUNT, 3)).astype("float32")
WEIGHTS = np.linspace(0.5, 1.5, COUNT, dtype="float32")
TWO_DOMAINS = {"target": VECTORS, "source": noise(5), "source_labels": np.sign(noise(6))}


def backbone():
    pixels = keras.Input((4, 4, 3))
    return backbones.Backbone(keras.Model(pixels, keras.layers.Conv2D(5, 2)(pixels)), 4)


def encoder():
    return layers.PartEncoder(2, 3, dropout=0.1, l2=1e-3)


def ldva(**options):
    return models.LDVA(encoder(), layers.ClassifierHead(3), **options)


def nearest_mean():
    head = layers.NearestMeanHead(3)
    head.adapt(VECTORS, CLASSES)
    return head


def classifier():
    return Classifier(encoder(), layers.ClassifierHead(3, class_names="abc"), backbone())


def self_training():
    model = ldva()
    model.adapt(FEATURES)
    return models.SelfTraining(model, teacher_momentum=0.5, debias=1)


def predictor():
    model = models.AttributePredictor(backbone(), "abc")
    model.set_members([(VECTORS[:5, :3], np.zeros(3))])
    return model


class Part(NamedTuple):
    make: Callable[[], keras.Layer]
    arguments: list[Any]
    # Of several outputs, the one that a model would go on with.
    output: Callable[[Any], Any] | None = None


PARTS = {
    "AttributeClassifiers": Part(lambda: layers.AttributeClassifiers(3), [VECTORS]),
    "Backbone": Part(backbone, [PIXELS], lambda features: features["summary"]),
    "ChannelGrouping": Part(lambda: layers.ChannelGrouping(2), [MAPS]),
    "ClassifierHead": Part(lambda: layers.ClassifierHead(3, hidden_units=4), [VECTORS]),
    "ImageDetails": Part(
        layers.ImageDetails, [{"maps": MAPS}, PIXELS], lambda details: details["texture"]
    ),
    "NearestMeanHead": Part(nearest_mean, [VECTORS]),
    "PartAttention": Part(layers.PartAttention, [MAPS, noise(2, 5)], lambda pair: pair[1]),
    "PartAutoencoder": Part(lambda: layers.PartAutoencoder(3), [noise(2, 5)], lambda pair: pair[1]),
    # Only Eq. 8 can move its dictionary, since the code does not depend on it and l2 is 0.
    "PartEncoder": Part(lambda: layers.PartEncoder(2, 3), [MAPS], lambda parts: parts["code"]),
    "SemanticHead": Part(lambda: layers.SemanticHead(TAGS), [VECTORS]),
    "SharedEmbedding": Part(lambda: layers.SharedEmbedding(4), [VECTORS]),
    "TransferClassifier": Part(lambda: layers.TransferClassifier(3, 6), [VECTORS]),
    "ViewBlend": Part(lambda: layers.ViewBlend({"code": 5}, axes=1), [{"code": VECTORS}]),
    "ViewsHead": Part(lambda: layers.ViewsHead(layers.ViewBlend({"code": 5}), 3), [VECTORS]),
    "WordsHead": Part(lambda: layers.WordsHead(layers.SemanticHead(TAGS), (2, 8)), [VECTORS]),
    "AttentionTransfer": Part(lambda: models.AttentionTransfer(3, 6, 4), [VECTORS]),
    "AttributePredictor": Part(predictor, [PIXELS]),
    "Classifier": Part(classifier, [PIXELS]),
    "LDVA": Part(ldva, [FEATURES]),
    "TargetOnly": Part(lambda: models.TargetOnly(3, 4), [VECTORS]),
}
# These are run through the layer that holds them, or through their subclasses.
INDIRECT = {"CombinedClassifier", "CosineReluAttention", "ClassHead"}


class Whole(NamedTuple):
    """A model that trains by its own step."""

    make: Callable[[], keras.Model]
    inputs: Any
    labels: np.ndarray


WHOLES = {
    "AttentionTransfer": Whole(lambda: models.AttentionTransfer(3, 6, 4), TWO_DOMAINS, TAGS),
    "AttributePredictor": Whole(predictor, PIXELS, TAGS),
    "Classifier": Whole(classifier, PIXELS, CLASSES),
    "DomainConfusion": Whole(lambda: models.DomainConfusion(3, 6, 4), TWO_DOMAINS, TAGS),
    "LDVA": Whole(lambda: ldva(alternate=True), FEATURES, CLASSES),
    "SelfTraining": Whole(self_training, {"source": FEATURES, "target": FEATURES}, CLASSES),
    "TargetOnly": Whole(lambda: models.TargetOnly(3, 4), VECTORS, TAGS),
}


@pytest.fixture(autouse=True)
def seeded_and_in_float32():
    keras.utils.set_random_seed(0)
    yield
    keras.config.set_dtype_policy("float32")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """The folder of the models that the last test reloads."""
    return tmp_path_factory.mktemp("saved")


@functools.cache
def two_devices():
    # The default, collective operations, would clash with another strategy's in this process.
    return tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"], tf.distribute.ReductionToOneDevice())


def batches(*arrays):
    return tf.data.Dataset.from_tensor_slices(arrays).batch(COUNT)


class EveryWeightMoves(keras.callbacks.Callback):
    """Compares with the weights after the first epoch, since `fit` may have to build the model."""

    def on_epoch_end(self, epoch, logs):
        assert np.isfinite(list(logs.values())).all(), logs
        if epoch == 0:
            self.before = [weight.numpy() for weight in self.model.trainable_weights]

    def on_train_end(self, logs):
        pairs = list(zip(self.model.trainable_weights, self.before, strict=True))
        assert pairs and not [now.path for now, old in pairs if np.array_equal(now.numpy(), old)]


def fit(model, *data, **options):
    options = {"epochs": 2, "verbose": 0, "callbacks": [EveryWeightMoves()]} | options
    return model.fit(*data, **options).history


def keep(model, inputs, folder, name):
    model.save(folder / f"{name}.keras")
    np.save(folder / f"{name}.npy", {"inputs": inputs, "outputs": np.asarray(model(inputs))})


class AfterDense(keras.Layer):
    """A part after a dense layer, which moves only if gradients pass through the part."""

    def __init__(self, name):
        super().__init__(name=name)
        make, arguments, output = PARTS[name]
        self.output_of = output or (lambda output: output)
        self.dense = keras.layers.Dense(keras.tree.flatten(arguments)[0].shape[-1], use_bias=False)
        self.part = make()
        self.flatten = keras.layers.Flatten(dtype="float32")

    def call(self, arguments):
        first, *others = keras.tree.flatten(arguments)
        arguments = keras.tree.pack_sequence_as(arguments, [self.dense(first), *others])
        return self.flatten(self.output_of(self.part(*arguments)))


class SideBySide(keras.Model):
    """All parts in one model, since most of the time goes into tracing a model's step."""

    def __init__(self):
        super().__init__()
        self.branches = [AfterDense(name) for name in PARTS]
        self.last = keras.layers.Dense(3, dtype="float32")

    def call(self, inputs):
        outputs = [branch(inputs[branch.name]) for branch in self.branches]
        return self.last(keras.ops.concatenate(outputs, axis=-1))


def test_no_public_layer_or_model_is_left_out():
    classes = {name: value for name, value in PUBLIC.items() if inspect.isclass(value)}
    as_layers = {name for name, kind in classes.items() if issubclass(kind, keras.Layer)}
    assert as_layers == PARTS.keys() | WHOLES.keys() | INDIRECT
    assert {name for name in as_layers if issubclass(classes[name], keras.Model)} == WHOLES.keys()


@pytest.mark.parametrize("name", PUBLIC)
def test_the_docstring_has_an_example_that_runs(name, request):
    tf.config.run_functions_eagerly(True)  # Tracing would take most of the time.
    request.addfinalizer(lambda: tf.config.run_functions_eagerly(False))
    names = PUBLIC | {"keras": keras, "np": np}
    example = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, names, name, None, 0)
    failed, attempted = doctest.DocTestRunner(verbose=False).run(example)
    assert attempted and not failed


@pytest.mark.parametrize("name", PARTS)
def test_a_part_trains_in_a_functional_model_on_arrays(name, saved):
    arguments = PARTS[name].arguments
    inputs = [keras.Input(array.shape[1:]) for array in keras.tree.flatten(arguments)]
    outputs = AfterDense(name).call(keras.tree.pack_sequence_as(arguments, inputs))
    model = keras.Model(inputs, keras.layers.Dense(3)(outputs))
    model.compile("sgd", losses.ClassScoreLoss(1), metrics=["accuracy"], run_eagerly=True)
    arrays = keras.tree.flatten(arguments)
    history = fit(model, arrays, CLASSES, sample_weight=WEIGHTS, validation_data=(arrays, CLASSES))
    assert history.keys() == {"loss", "accuracy", "val_loss", "val_accuracy"}
    if name not in WHOLES or name == "LDVA":  # The other models are reloaded by themselves.
        keep(model, arrays, saved, f"{name}-inside")


def test_the_parts_train_in_a_subclassed_model_on_two_devices_in_mixed_precision():
    keras.config.set_dtype_policy("mixed_bfloat16")
    inputs = {name: tuple(part.arguments) for name, part in PARTS.items()}
    with two_devices().scope():
        model = SideBySide()
        model(inputs)
        model.compile("sgd", losses.MaskedMultilabelLoss())
    fit(model, batches(inputs, TAGS, WEIGHTS))


@pytest.mark.parametrize(
    "name",
    [name for name, part in PARTS.items() if part.arguments[-1] is VECTORS] + ["PartEncoder"],
)
def test_a_part_trains_in_a_sequential_model(name):
    make, (inputs,), has_many_outputs = PARTS[name]
    last = layers.ClassifierHead(3) if has_many_outputs else keras.layers.Dense(3)
    model = keras.Sequential([keras.layers.Dense(5), make(), last])
    model.compile("sgd", losses.MaskedMultilabelLoss(), run_eagerly=True)
    fit(model, inputs, TAGS)


def metric_and_its_value(labels):
    """The value comes from the model's outputs, and counts the annotated cells alone."""
    if labels is CLASSES:
        metric = keras.metrics.SparseTopKCategoricalAccuracy(2, name="asked")
        return metric, lambda outputs: np.mean(np.argmin(outputs, axis=1) != labels)
    metric = keras.metrics.MeanAbsoluteError(name="asked")
    return metric, lambda outputs: np.abs(outputs - labels)[labels >= 0].mean()


@pytest.mark.parametrize("name", WHOLES)
def test_a_model_fits_arrays_and_heeds_metrics_weights_and_a_loss(name, saved):
    make, inputs, labels = WHOLES[name]
    model = make()
    metric, value_of = metric_and_its_value(labels)
    model.compile("sgd", metrics=[metric], run_eagerly=True)
    history = fit(model, inputs, labels, sample_weight=WEIGHTS, validation_data=(inputs, labels))
    assert history["val_asked"][-1] == pytest.approx(value_of(np.asarray(model(inputs))), 1e-5)
    keep(model, inputs, saved, name)

    def loss(weights=None):
        return model.test_on_batch(inputs, labels, weights, return_dict=True)["loss"]

    model.reset_metrics()
    plain = loss()
    model.reset_metrics()
    assert loss(WEIGHTS**4) != pytest.approx(plain)
    model.compile("sgd", loss=lambda _, outputs: 0 * outputs[:, 0] + 100, run_eagerly=True)
    model.reset_metrics()
    assert 100 <= loss() < 120


@pytest.mark.parametrize("name", WHOLES)
def test_a_model_fits_a_dataset_on_two_devices_in_mixed_precision(name):
    make, inputs, labels = WHOLES[name]
    # Loss scaling is slow to trace, so one model stands for all. Its first steps overflow.
    policy, epochs = ("mixed_float16", 12) if name == "LDVA" else ("mixed_bfloat16", 2)
    keras.config.set_dtype_policy(policy)
    with two_devices().scope():
        model = make()
        model.compile("sgd", metrics=[metric_and_its_value(labels)[0]])
    assert "asked" in fit(model, batches(inputs, labels, WEIGHTS), epochs=epochs)


@pytest.mark.parametrize("name", ["TargetOnly", "LDVA"])
def test_a_step_in_float16_is_as_long_as_in_float32(name):
    make, inputs, labels = WHOLES[name]
    steps = []
    for policy in ("float32", "mixed_float16"):
        keras.config.set_dtype_policy(policy)
        keras.utils.set_random_seed(0)
        model = make() if name == "TargetOnly" else ldva()
        model(inputs)
        before = [weight.numpy() for weight in model.trainable_weights]
        optimizer = keras.optimizers.SGD(1.0)
        if policy != "float32":
            optimizer = keras.optimizers.LossScaleOptimizer(optimizer, initial_scale=64)
        model.compile(optimizer, run_eagerly=True)
        model.train_on_batch(inputs, labels)
        moved = zip(model.trainable_weights, before, strict=True)
        steps.append([np.linalg.norm(now.numpy() - old) for now, old in moved])
    np.testing.assert_allclose(*steps, rtol=0.5)


def test_the_encoder_adds_what_ldva_trains_on_and_counts_it_once_on_two_devices():
    results = []
    for whole in (True, False):
        keras.utils.set_random_seed(0)
        with (tf.distribute.get_strategy() if whole else two_devices()).scope():
            parts = [layers.PartEncoder(2, 3, l2=0.1), layers.ClassifierHead(3)]
            model = models.LDVA(*parts) if whole else keras.Sequential(parts)
            inputs = {"maps": MAPS} if whole else MAPS
            model(inputs)
            model.compile("sgd", loss=None if whole else parts[1].loss(), run_eagerly=whole)
        results.append((fit(model, batches(inputs, CLASSES))["loss"], model.get_weights()))
    for got, expected in zip(*map(keras.tree.flatten, results), strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-4)


def test_the_transfer_layer_under_kerass_losses_is_the_papers_model():
    paper = models.AttentionTransfer(3, 6, 4)
    paper(VECTORS)
    layer = layers.TransferClassifier(3, 6, side_outputs=True)
    features = keras.Input((5,))
    model = keras.Model(features, layer(paper.embedding(features)))
    layer.set_weights(paper.target.get_weights() + paper.source.get_weights())
    weights = {"combined": 1, "source": 0.1, "target": 0.1}
    loss = dict.fromkeys(weights, losses.MaskedMultilabelLoss())
    model.compile("sgd", loss, weights, run_eagerly=True)
    labels = {"combined": TAGS, "target": TAGS, "source": TWO_DOMAINS["source_labels"]}
    expected = paper.test_step((TWO_DOMAINS | {"source": VECTORS}, TAGS))["loss"]
    assert model.test_on_batch(VECTORS, labels)[0] == pytest.approx(float(expected), 1e-5)


@pytest.mark.parametrize("weights", [None, WEIGHTS, np.abs(noise(3))])
def test_the_masked_loss_is_the_same_as_a_class_and_as_a_function(weights):
    logits = noise(3)
    expected = float(losses.masked_multilabel_loss(TAGS, logits, weights))
    assert float(losses.MaskedMultilabelLoss()(TAGS, logits, weights)) == pytest.approx(expected)


def test_a_frozen_model_stays_frozen_and_adds_no_losses_after_reloading():
    model = ldva()
    model(FEATURES)
    model.trainable = False
    model.save("frozen.keras")
    reloaded = keras.saving.load_model("frozen.keras")
    reloaded(FEATURES)
    assert not reloaded.losses and not any(weight.trainable for weight in reloaded.weights)


def fitting(model, *data, **options):
    model.compile("sgd", run_eagerly=True, **options)
    model.fit(*data, verbose=0)


def wire_kernels_by_hand():
    target, source = layers.AttributeClassifiers(3), layers.AttributeClassifiers(6)
    embedding = keras.Input((5,))
    target(embedding), source(embedding)
    attention = layers.CosineReluAttention()(target.kernel, source.kernel)
    layers.CombinedClassifier()(embedding, attention, source.kernel)


REFUSALS = {
    "Use TransferClassifier": wire_kernels_by_hand,
    "two domains at once": lambda: fitting(models.AttentionTransfer(3, 6), VECTORS, TAGS),
    "may have only": lambda: fitting(models.TargetOnly(3), {"features": VECTORS}, TAGS),
    "shape of the logits": lambda: fitting(models.TargetOnly(3), VECTORS, TAGS[:, :1]),
    "needs a label in every cell": lambda: fitting(
        models.TargetOnly(3), VECTORS, TAGS, metrics=[keras.metrics.F1Score(threshold=0.5)]
    ),
    "drops sample_weight": lambda: models.TargetOnly(3).fit(TWO_DOMAINS, sample_weight=WEIGHTS),
    "from 0 to 2": lambda: fitting(ldva(), FEATURES, CLASSES + 1),
    "labels of shape": lambda: fitting(ldva(), FEATURES, np.eye(3)[CLASSES]),
    "no labels": lambda: fitting(ldva(), FEATURES),
    "takes maps": lambda: layers.PartEncoder()(VECTORS),
    "its own diversity_weight": lambda: models.LDVA(
        layers.PartEncoder(diversity_weight=3), layers.ClassifierHead(3)
    ),
    "Call adapt first": lambda: layers.NearestMeanHead(3)(VECTORS, training=True),
    "DomainConfusion needs both": lambda: fitting(
        keras.Sequential([models.DomainConfusion(3, 6)]), VECTORS, TAGS, loss="mse"
    ),
    "SelfTraining needs both": lambda: self_training()(FEATURES, training=True),
    "SelfTraining trains on a dict": lambda: fitting(self_training(), FEATURES, CLASSES),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_what_cannot_work_raises(message):
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match=message):
        REFUSALS[message]()


RELOAD = """
import pathlib, sys, warnings
import keras, keras_attr, numpy as np
warnings.simplefilter("error", UserWarning)
for path in sorted(pathlib.Path(sys.argv[1]).glob("*.keras")):
    print(path.stem)
    model = keras.saving.load_model(path)
    kept = np.load(path.with_suffix(".npy"), allow_pickle=True).item()
    np.testing.assert_allclose(model(kept["inputs"]), kept["outputs"], atol=1e-5)
    assert model.optimizer.iterations.numpy() == 2
"""


def test_all_that_were_saved_reload_in_a_new_process(saved):
    names = [path.stem for path in sorted(Path(saved).glob("*.keras"))]
    if not names:
        pytest.skip("reloads the models that this file's other tests save")
    done = python("-c", RELOAD, str(saved))
    assert (done.returncode, done.stdout.split()) == (0, names), done.stderr
