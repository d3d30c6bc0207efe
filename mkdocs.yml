site_name: pvcap
site_description: Find and describe the objects in 3D indoor scans
use_directory_urls: false  # so that the site opens from disk
exclude_docs: |
  *.py
  __pycache__/
hooks: [docs/card_links.py]

theme:
  name: material
  font: false  # the site loads nothing from elsewhere
  features: [content.code.copy, navigation.footer, navigation.indexes, navigation.tabs]
extra_css: [style.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - pymdownx.snippets:
      base_path: !relative $config_dir
      check_paths: true
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: google
            docstring_options:
              # A Returns section is prose, and not a list of named values.
              returns_multiple_items: false
              returns_named_value: false
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_labels: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - How to:
      - how-to/caption-scans.md
      - how-to/rgbd.md
      - how-to/any-word.md
      - how-to/label-scans.md
      - how-to/scene-graph.md
      - how-to/build-database.md
      - how-to/simulate.md
      - how-to/mix.md
      - how-to/other-frameworks.md
      - how-to/finetune.md
      - how-to/train.md
      - how-to/multiview-features.md
      - how-to/long-runs.md
      - how-to/share-models.md
      - how-to/score.md
      - how-to/s3-and-ray.md
      - how-to/python.md
  - Architecture: architecture.md
  - Extending: extending.md
  - Reference:
      - reference/conventions.md
      - reference/data-layouts.md
      - reference/scan-files.md
      - reference/rgbd.md
      - reference/exports.md
      - reference/commands.md
      - reference/formats.md
      - reference/stores.md
      - reference/mixer.md
      - reference/simulator.md
      - reference/networks.md
      - reference/presets.md
      - reference/pseudocap.md
      - reference/scoring.md
      - reference/papers.md
      - reference/limits.md
  - Results:
      - results/index.md
      - The included model: results/indoor.md
      - results/training.md
      - results/finetuning.md
      - results/mixer-worth.md
      - results/features.md
      - results/pseudocap.md
      - results/scene-graph.md
      - results/geometry.md
      - results/rgbd.md
      - results/any-word.md
      - results/datasets.md
      - results/scoring.md
      - results/speed.md
  - API:
      - api/index.md
      - api/scenes.md
      - api/rgbd.md
      - api/mixing.md
      - api/adapters.md
      - api/models.md
      - api/training.md
      - api/metrics.md
      - api/text.md
      - api/viewing.md
      - api/settings.md
      - api/interfaces.md
      - api/sparse.md
  - Glossary: glossary.md
