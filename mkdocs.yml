site_name: manyclass
site_dir: build/site
strict: true
use_directory_urls: false  # The pages then open from a folder, without a server.
hooks: [scripts/site_files.py]

theme:
  name: readthedocs
  highlightjs: false  # It would be fetched from another site.
  navigation_depth: 3

markdown_extensions:
  - toc: {permalink: true}

validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: {warnings: false}  # They ask for a type on every entry.
            filters: ["!^_"]
            inherited_members: true
            merge_init_into_class: true
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_bases: false
            show_source: false

nav:
  - Start:
      - README.md
      - docs/tutorial.md
      - docs/migrating.md
      - examples/README.md
  - Train from a file:
      - docs/command-line.md
      - docs/data.md
      - docs/labels.md
      - docs/columns.md
      - docs/encoders.md
      - docs/multi-label.md
      - docs/hierarchies.md
  - Train in Python:
      - docs/estimators.md
      - docs/tuning.md
      - docs/losses-and-norms.md
      - docs/kernels.md
  - Predict:
      - docs/predictions.md
      - docs/label-sets.md
      - docs/abstention.md
      - docs/explain.md
  - Sign a model off:
      - docs/certificates.md
      - docs/certificate-methods.md
      - docs/report.md
      - docs/comparing.md
  - Scale up:
      - docs/sparse-hinge.md
      - docs/large-data.md
      - docs/cluster.md
  - Deploy:
      - docs/serving.md
      - docs/export.md
      - docs/compact-models.md
      - docs/start-up.md
  - Maintain a model:
      - docs/monitoring.md
      - docs/audit.md
      - docs/update.md
  - Measurements:
      - docs/accuracy.md
      - docs/performance.md
      - docs/tree-methods.md
      - benchmarks/README.md
  - Reference:
      - docs/api.md
      - docs/reference/manyclass.md
      - docs/reference/bounds.md
      - docs/reference/complexity.md
      - docs/reference/exchange.md
      - docs/model-file.md
  - Methods:
      - docs/theory/parsing.md
      - docs/theory/tuning.md
      - docs/theory/losses-compared.md
      - docs/theory/features.md
      - docs/theory/kernels.md
      - docs/theory/calibration.md
      - docs/theory/after-training.md
      - docs/theory/compact-models.md
      - docs/theory/solvers.md
      - docs/theory/speed.md
      - docs/theory/sparse-hinge.md
      - docs/theory/multi-label-losses.md
      - docs/theory/from-disk.md
      - docs/theory/cluster.md
      - docs/theory/start-up.md
      - docs/theory/model-format.md
  - Proofs:
      - docs/theory/certificate-proofs.md
      - docs/theory/certificate-checks.md
      - docs/theory/building-blocks.md
      - docs/theory/abstention.md
      - docs/theory/back-off.md
      - docs/theory/multi-label-certificates.md
      - docs/theory/comparing-and-monitoring.md
  - The papers:
      - docs/theory/bounds.md
      - docs/theory/bound-formulas.md
      - docs/theory/complexity.md
      - docs/theory/derivations.md
      - docs/theory/multi-label-bounds.md
      - docs/theory/excess-error.md
      - docs/theory/coefficients.md
      - docs/theory/errata.md
      - docs/theory/experiments.md
  - Develop:
      - docs/contributing.md
      - docs/extending.md
