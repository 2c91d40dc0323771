site_name: keras-attr
strict: true
use_directory_urls: false # So that the pages also open straight from the disk.
exclude_docs: |
  *.py
  __pycache__/
hooks: [docs/hooks.py]
watch: [README.md, CHANGELOG.md, keras_attr, train]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # Material would load its fonts from Google.
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docs/docstring_examples.py]
            docstring_section_style: list
            # Keras and scikit-learn call these, and their own manuals describe them.
            filters: ["!^_", "!^(build|call|get_config|from_config|take_lesson)$"]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false

nav:
  - Home: index.md
  - start.md
  - Make a model:
      - Sort: guides/sort.md
      - Tag: guides/tag.md
      - Measure: guides/measure.md
      - Count: guides/count.md
      - Outline: guides/outline.md
      - Inspect: guides/inspect.md
      - guides/words.md
      - Recognise from attributes: guides/attributes.md
      - Adapt to new images: guides/adapt.md
  - Improve it:
      - guides/label.md
      - guides/draw.md
      - guides/check.md
      - Send doubts to a person: guides/trust.md
      - guides/teach.md
  - Deploy it:
      - guides/serve.md
      - Follow a folder or a camera: guides/streams.md
      - guides/shrink.md
      - Export a model: guides/export.md
  - The papers:
      - papers/ldva.md
      - papers/transfer.md
      - papers/ldva-in-keras.md
      - papers/transfer-in-keras.md
  - Reference:
      - reference/commands.md
      - reference/python.md
      - reference/keras.md
      - reference/data.md
      - reference/regions.md
      - reference/settings.md
      - reference/server.md
      - reference/runs.md
      - reference/datasets.md
      - reference/terms.md
      - changelog.md
  - Explanations:
      - scores.md
      - methods.md
      - equations.md
      - results.md
      - architecture.md
