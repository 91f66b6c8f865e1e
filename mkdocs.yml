site_name: hubbub
site_dir: build/manual
use_directory_urls: false  # so that the pages also open as plain files, though without search

theme:
  name: readthedocs
  highlightjs: false  # that would come over the network; Pygments colours the code instead
  navigation_depth: 3
extra_css: [manual.css]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: null
            extensions: ["docs/hooks.py:SharedOptions"]
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            show_attribute_values: false
            show_bases: false
            show_if_no_docstring: true  # the fields of events and records
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

hooks: [docs/hooks.py]
exclude_docs: |
  *.py
  __pycache__/

markdown_extensions:
  - pymdownx.highlight:
      noclasses: true
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - index.md
  - Tutorials:
      - A first model: tutorial-model.md
      - An auction: tutorial-auction.md
      - A study: tutorial-study.md
      - A map: tutorial-map.md
  - How to build a model:
      - models.md
      - spaces.md
      - paths.md
      - maps.md
      - input.md
      - dates.md
      - coming-from.md
  - How to use messages:
      - messages.md
      - event-schedule.md
      - observation.md
      - patterns.md
      - recorded-calls.md
      - language-models.md
  - How to see and save results:
      - results.md
      - figures.md
      - live-page.md
      - checkpoints.md
  - How to run experiments:
      - experiments.md
      - calibration.md
      - reproducibility.md
  - How to run faster:
      - compile.md
      - compiled-model.md
      - simultaneous.md
      - containers.md
      - partitions.md
  - Reference:
      - rules.md
      - gallery.md
      - traffic.md
      - command-line.md
      - api.md
      - compiled-engine.md
      - compiled-objects.md
      - compiled-numpy.md
      - file-formats.md
      - limits.md
      - performance.md
      - architecture.md
