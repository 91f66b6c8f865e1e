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
  hooks.py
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
  - Start:
      - index.md
      - A first model: tutorial-model.md
      - An auction: tutorial-auction.md
      - A study: tutorial-study.md
      - A map: tutorial-map.md
      - coming-from.md
      - gallery.md
  - Models:
      - models.md
      - rules.md
      - spaces.md
      - paths.md
      - maps.md
      - simultaneous.md
      - compiled-engine.md
      - compiled-model.md
      - compiled-objects.md
      - compiled-numpy.md
  - Agents that talk:
      - messages.md
      - event-schedule.md
      - recorded-calls.md
      - language-models.md
      - observation.md
      - patterns.md
      - traffic.md
  - Data and experiments:
      - input.md
      - results.md
      - dates.md
      - figures.md
      - live-page.md
      - checkpoints.md
      - experiments.md
      - calibration.md
      - reproducibility.md
  - Many processes:
      - containers.md
      - partitions.md
  - Reference:
      - command-line.md
      - api.md
      - file-formats.md
      - limits.md
      - performance.md
      - architecture.md
