site_name: reludiff
site_description: Prove that a changed neural network stays within epsilon of the original
site_dir: build/site
use_directory_urls: false # so that the pages also open from disk
strict: true

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy]

markdown_extensions:
  - pymdownx.superfences
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } } # GitHub's anchors

hooks: [docs/mkdocs_hooks.py]
watch: [README.md, reludiff]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_options: { warnings: false } # one entry may describe several arguments
            heading_level: 3
            show_root_heading: true
            show_source: false
            separate_signature: true
            show_signature_annotations: true
            merge_init_into_class: true
            members_order: source
            filters: ["!^_"]

nav:
  - Start:
      - Overview: README.md
      - Tutorial: docs/tutorial.md
  - Proving:
      - docs/verify.md
      - docs/regions.md
      - docs/tables.md
      - docs/vnnlib.md
      - docs/unknown.md
      - Arithmetic: docs/arithmetic.md
      - docs/long-runs.md
  - Signing off:
      - docs/pytest.md
      - docs/batch-and-reports.md
      - docs/certificates.md
      - docs/soundness.md
  - Models:
      - docs/onnx.md
      - docs/tflite.md
      - docs/nnet.md
      - docs/shapes.md
      - docs/copies.md
      - nnets/README.md
  - Testing:
      - docs/difftest.md
      - Test adequacy: docs/adequacy.md
  - Reference:
      - docs/api.md
      - docs/artifact.md
      - The paper's properties: properties/README.md
      - docs/upgrading.md
  - Performance:
      - Method: docs/performance.md
      - Small dense networks: docs/performance-dense.md
      - CNNs, sequences and quantisation: docs/performance-models.md
      - Start-up, certificates and clusters: docs/performance-runs.md
      - Testing tools: docs/performance-testing.md
      - benchmarks/README.md
  - Contributing:
      - docs/architecture.md
      - docs/development.md
