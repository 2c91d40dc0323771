"""The built-in data sets. Importing this table does not import TensorFlow."""

# Each name's builder, as module.Class.
BUILDERS = {
    "apy": "apy.Apy",
    "awa2": "awa2.Awa2",
    "cub": "cub.Cub",
    "demo": "demo.Demo",
    "demo_sketch": "demo.DemoSketch",
    "kth_tips2": "kth_tips2.KthTips2",
    "mini_imagenet": "mini_imagenet.MiniImagenet",
    "mnist": "digits.Mnist",
    "omniglot": "omniglot.Omniglot",
    "shoes": "shoes.Shoes",
    "sun": "sun.Sun",
    "svhn": "digits.Svhn",
    "usps": "digits.Usps",
}
TFDS_PREFIX = "tfds:"


def is_built_in(name: str) -> bool:
    return name in BUILDERS or name.startswith(TFDS_PREFIX)
