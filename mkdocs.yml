# `make site` builds the manual into build/site. Any broken link or anchor fails the build.
site_name: cvxrelu
site_description: Sparse ReLU networks by convex optimisation, with proven duality gaps
site_dir: build/site
strict: true
use_directory_urls: false

theme:
  name: material
  font: false  # The site fetches nothing from other hosts.
  features: [content.code.copy, navigation.footer, search.highlight]

extra_css: [style.css]
hooks: [website/pages.py, website/reference.py, website/formulas.py]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [toolkit]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: {warnings: false}
            filters: ["!^_", "^__call__$"]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false

markdown_extensions:
  - pymdownx.arithmatex: {generic: true}
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn

# The hooks add the sections "Course" and "Reference".
nav:
  - Home: index.md
  - Which method: methods.md
  - Fitting:
      - fitting.md
      - choosing.md
      - losses-and-shapes.md
      - additive.md
      - several-inputs.md
      - activations.md
  - Other tasks:
      - interpolation.md
      - breakpoints.md
      - modelling.md
      - checking.md
  - Proofs:
      - certificates.md
      - verifying.md
  - Data and files:
      - command.md
      - files.md
      - interop.md
      - format.md
      - data/index.md
  - Background:
      - notation.md
      - reproduction.md
      - related-work.md
      - figures.md
  - Project:
      - CHANGELOG.md
      - CONTRIBUTING.md
      - architecture.md
