PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test test-all lint docs platforms scores textures

# Frozen, as on photographs. A backbone that is trained on this data needs no parts.
demo: $(VENV)/installed
	$(BIN)/python -m train.run --task gzsl --dataset demo --with-plain --set fine_tune=false augment=none steps_per_epoch=300

# One thread each, or the two workers spend their time waiting for each other's cores.
PYTEST = OMP_NUM_THREADS=1 TF_NUM_INTRAOP_THREADS=1 $(BIN)/python -m pytest

# The quick tier. It does not even import the slow files, many of which import TensorFlow.
test: $(VENV)/installed
	$(PYTEST) tests --ignore tests/slow -m 'not slow'

# The quick tier, and then the papers' runs, the browsers and the outside clients.
test-all: test
	$(PYTEST) -m slow

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# The manual as a site, in site/. A broken link or docstring fails it.
docs: $(VENV)/installed
	$(BIN)/mkdocs build

# That the dependencies have wheels for Windows and macOS 14. Nothing is run there.
# promise, which tensorflow-datasets needs, has no wheel anywhere and is plain Python.
RESOLVE = echo 'keras-attr[serve,heic,video] @ .' | MACOSX_DEPLOYMENT_TARGET=14.0 $(BIN)/uv pip compile - \
  --quiet --python $(BIN)/python --only-binary :all: --no-binary keras-attr,promise

platforms: $(VENV)/installed
	$(RESOLVE) --python-platform x86_64-pc-windows-msvc >/dev/null
	$(RESOLVE) --python-platform aarch64-apple-darwin >/dev/null

# Every score in docs/results.md. It takes hours, and finished runs are not repeated.
DOMAINS = $(KERAS_ATTR_DATA)/attribute_domains

scores: textures
	$(BIN)/python -m benchmarks.scores --seeds 0 1 2
	$(BIN)/python -m benchmarks.paper_end_to_end
	$(BIN)/python -m benchmarks.paper_gap
	$(BIN)/python -m benchmarks.harm
	$(BIN)/python -m benchmarks.fair_transfer
	$(BIN)/python -m benchmarks.recipes
	$(BIN)/python -m benchmarks.few_labels --views
	$(BIN)/python -m benchmarks.few_labels --words --draws 1 --shots 1
	$(BIN)/python -m benchmarks.answering
	$(BIN)/python -m benchmarks.drift
	$(BIN)/python -m benchmarks.defects
	$(BIN)/python -m benchmarks.defects --plain
	$(BIN)/python -m benchmarks.defects --teach
	$(BIN)/python -m benchmarks.regions
	$(BIN)/python -m benchmarks.regions --case baselines
	$(BIN)/python -m benchmarks.regions --case all --draws 1
	$(BIN)/python -m benchmarks.regions masks/weeds masks/cracks masks/white_cells masks/nuclei --case strokes
	$(BIN)/python -m benchmarks.drawing boxes/cars boxes/nuclei masks/white_cells masks/nuclei
	$(BIN)/python -m benchmarks.shrinking
	$(BIN)/python -m benchmarks.search
	$(BIN)/python -m benchmarks.tool_files
	$(BIN)/python -m benchmarks.few_classes
	$(BIN)/python -m benchmarks.few_tags --words
	$(BIN)/python -m benchmarks.few_numbers
	$(BIN)/python -m benchmarks.closed_form
	$(BIN)/python -m benchmarks.labelling
	$(BIN)/python -m benchmarks.copies
	$(BIN)/python -m train.run --task gzsl --dataset cub --set words=true reader=siglip-base --no-export
	$(BIN)/python -m train.run --task gzsl --dataset cub --out runs/served-cub
	$(BIN)/python -m benchmarks.teaching runs/served-cub
	$(BIN)/python -m train.run --task gzsl --dataset cub --recipe accurate --out runs/accurate-cub
	$(BIN)/python -m benchmarks.corrections runs/accurate-cub
	$(BIN)/python -m benchmarks.places runs/accurate-cub
	$(BIN)/python -m train.run --task gzsl --dataset cub --recipe accurate --backbone resnet34 --out runs/resnet-cub
	$(BIN)/python -m benchmarks.paper_causes runs/resnet-cub

# The transfer paper's eleven methods on textures, at its share of labels and at a fifth of that.
STUDY = $(BIN)/python -m train.study --domains "$(DOMAINS)"/* --targets textures --backbone resnet18 \
  --fine-tune-set fine_tune_batch_size=16 steps_per_epoch=10 source_epochs=3 trials=2 trial_epochs=1 epochs=3 \
  --seeds 0 1 2 3 4 5 6 7 8 9 --set image_size=112 trials=10

textures: $(VENV)/installed
	$(if $(KERAS_ATTR_DATA),,$(error Set KERAS_ATTR_DATA to the data folder))
	$(STUDY)
	$(STUDY) target_split=0.4,0.02,0.02,0.56 --out runs/study-fifth

$(VENV)/installed: setup.py
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@
