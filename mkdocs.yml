site_name: topicscan
site_description: Topic models for text collections of any size, on Spark
site_dir: build/site
use_directory_urls: false  # so that the site also opens from a disk
strict: true

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: readthedocs
  highlightjs: false  # it would load a script from another site

extra_css: [site.css]

markdown_extensions:
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [pipeline, udfs]
          options:
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            members_order: source
            preload_modules: [topicscan_udfs]
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false

nav:
  - Start: index.md
  - Guides:
      - guides/export-to-themes.md
      - guides/own-categories.md
      - guides/costs-and-alerts.md
      - guides/few-labels.md
      - guides/every-night.md
      - guides/replace-mllib.md
  - Reference:
      - input.md
      - topics.md
      - categories.md
      - report.md
      - relevance.md
      - growing.md
      - cluster.md
      - python.md
      - settings.md
      - formats.md
      - performance.md
      - architecture.md
