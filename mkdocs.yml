site_name: napari-mrhcp
site_dir: build/site
use_directory_urls: false # so that the pages open from a folder too
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: readthedocs
  highlightjs: false # it would be fetched from the web
  navigation_depth: 3
extra_css: [site.css]
markdown_extensions:
  - admonition
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences
  - toc: {permalink: true}

hooks: [scripts/mkdocs_hooks.py]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [scripts/mkdocs_hooks.py:BoundMethods]
            docstring_style: numpy
            # `import_` documents its **options one by one, and signatures give the types.
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
            docstring_section_style: list
            filters: ["!^_", "!^model_config$"]
            members_order: source
            separate_signature: true
            show_root_heading: true
            show_root_full_path: false
            show_signature_annotations: true
            signature_crossrefs: true
            show_labels: false
            show_source: false

nav:
  - Home: README.md
  - Tutorial: tutorial.md
  - promise.md
  - glossary.md
  - How to:
      - study.md
      - classes.md
      - images.md
      - import.md
      - your-data.md
      - outlines.md
      - detection.md
      - missed.md
      - review.md
      - gallery.md
      - readers.md
      - model.md
      - results.md
      - export.md
      - problems.md
  - For researchers:
      - estimator.md
      - methods.md
      - benchmarks.md
  - Reference:
      - commands.md
      - formats.md
      - reference/readers.md
      - CHANGELOG.md
  - Python API:
      - Overview: api.md
      - Project: reference/project.md
      - MRHCPClassifier: reference/estimator.md
      - reference/types.md
      - reference/modules.md
  - For contributors:
      - CONTRIBUTING.md
      - architecture.md
