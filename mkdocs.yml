site_name: qarith
site_dir: build/site
strict: true
use_directory_urls: false
hooks: [scripts/manual_site.py]
watch: [README.md, CHANGELOG.md, examples, qarith]

theme:
  name: readthedocs
  highlightjs: false  # It would come from the network.
  navigation_depth: 3

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight:
      noclasses: true
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: null
            extensions: ["scripts/manual_site.py:PlainDocstrings"]
            filters: ["!^_", "!^(document|has_table|has_zero_scale|label|settings|subgraphs|undelegated)$"]  # Not promised.
            inherited_members: true
            line_length: 90
            members_order: alphabetical
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_attribute_values: false
            show_labels: false
            show_overloads: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

# Paths are from the root of the checkout: see scripts/manual_site.py.
nav:
  - Home: README.md
  - Tutorial: docs/tutorial.md
  - Guides by task: docs/guides.md
  - Glossary: docs/glossary.md
  - Compute:
      - docs/runtimes.md
      - docs/arm.md
      - docs/primitives.md
      - docs/operators.md
      - docs/lstm.md
      - docs/running.md
  - Verify:
      - docs/verifying.md
      - docs/models.md
      - docs/causes.md
      - docs/hazards.md
  - Port:
      - docs/vectors.md
      - docs/dumps.md
      - docs/hardware.md
  - Choose scales:
      - docs/exploring.md
      - docs/quantizing.md
  - Walk-throughs:
      - examples/c_requantizer/README.md
      - examples/verilog_requantizer/README.md
      - examples/c_cnn/README.md
      - examples/verilog_layer_norm/README.md
      - examples/tflm_lstm/README.md
      - examples/cortex_m_lstm/README.md
      - examples/outlier/README.md
  - Reference:
      - docs/command-line.md
      - Python API:
          - Overview: docs/api/index.md
          - docs/api/qarith.md
          - docs/api/fixedpoint.md
          - docs/api/ops.md
          - docs/api/tflite.md
          - docs/api/runtimes.md
          - docs/api/verify.md
          - docs/api/explore.md
          - docs/api/dumps.md
      - docs/runtime-tables.md
      - docs/model-files.md
      - docs/limits.md
      - docs/performance.md
      - docs/cuda.md
      - CHANGELOG.md
  - Development:
      - docs/architecture.md
      - docs/contributing.md
      - tests/data/README.md
