"""The layers of both papers."""

from keras_attr.layers.attribute_classifiers import AttributeClassifiers
from keras_attr.layers.channel_grouping import ChannelGrouping
from keras_attr.layers.class_head import ClassHead
from keras_attr.layers.classifier_head import ClassifierHead
from keras_attr.layers.combined_classifier import CombinedClassifier
from keras_attr.layers.cosine_relu_attention import CosineReluAttention
from keras_attr.layers.nearest_mean_head import NearestMeanHead
from keras_attr.layers.part_attention import PartAttention
from keras_attr.layers.part_autoencoder import PartAutoencoder
from keras_attr.layers.part_encoder import PartEncoder
from keras_attr.layers.semantic_head import SemanticHead
from keras_attr.layers.shared_embedding import SharedEmbedding
from keras_attr.layers.transfer_classifier import TransferClassifier
from keras_attr.layers.views import ImageDetails, ViewBlend, ViewsHead
from keras_attr.layers.words_head import WordsHead

__all__ = [
    "AttributeClassifiers",
    "ChannelGrouping",
    "ClassHead",
    "ClassifierHead",
    "CombinedClassifier",
    "CosineReluAttention",
    "ImageDetails",
    "NearestMeanHead",
    "PartAttention",
    "PartAutoencoder",
    "PartEncoder",
    "SemanticHead",
    "SharedEmbedding",
    "TransferClassifier",
    "ViewBlend",
    "ViewsHead",
    "WordsHead",
]
