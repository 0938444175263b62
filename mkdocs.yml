site_name: cfsdk
site_description: Counterfactual sets for CLIP-like models
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
nav:
  - Tutorial: index.md
  - Choose a model, a loss and a renderer: choosing.md
  - Glossary: glossary.md
  - How to:
      - Use your photos: photos.md
      - Use a table, or several data sets: tables.md
      - Use a product catalogue: products.md
      - Get the data: data.md
      - Run an ablation: ablation.md
      - Read the report: report.md
      - Train a grounded model: grounded.md
      - Compare visual reasoners: reasoners.md
      - Search with a model: search.md
      - Export a model or sets: export.md
      - Write a plugin: extending.md
      - Build on the kit: kit.md
      - Add a kind of fact: facts.md
      - Run the paper's method: paper-run.md
      - Learn prompts with DiCap: dicap.md
      - Ground answers with DeFacto: defacto.md
      - Scale out and recover: scaling.md
      - Upgrade: upgrading.md
  - Concepts:
      - Sets and labels: sets.md
      - Parsing with an LLM: llm.md
      - Block diffusion: diffusion.md
      - Checking what was drawn: checking.md
      - Training: training.md
      - Models: models.md
      - Benchmarks: benchmarks.md
  - Results: results.md
  - Speed: speed.md
  - Limits: limits.md
  - Reference:
      - Commands and config: reference/commands.md
      - Command line: reference/cli.md
      - Plugins: reference/plugins.md
      - Python API: reference/api.md
      - Stored files: reference/files.md
exclude_docs: |
  *.py
  __pycache__/
extra_css: [extra.css]
hooks: [docs/plugin_reference.py]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options: {show_source: false, show_bases: false, members_order: source, show_root_toc_entry: false}
markdown_extensions:
  - pymdownx.superfences
  - pymdownx.snippets: {check_paths: true}
  - toc: {permalink: true, toc_depth: 3}
validation:
  anchors: warn
  omitted_files: warn
