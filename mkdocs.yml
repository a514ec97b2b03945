site_name: manyclass
site_dir: build/site
strict: true
use_directory_urls: false  # The pages then open from a folder, without a server.
hooks: [scripts/site_files.py]

theme:
  name: readthedocs
  highlightjs: false  # It would be fetched from another site.
  navigation_depth: 2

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
            show_bases: false
            show_source: false

nav:
