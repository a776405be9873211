site_name: tinygrad_gd
theme:
  name: readthedocs
  highlightjs: false
exclude_docs: scripts/
nav:
  - index.md
  - Learn:
      - tutorial.md
      - derivations.md
  - How to:
      - check-gradient.md
      - pictures.md
      - from-scipy.md
      - solvers.md
      - custom-ops.md
      - minimize.md
      - constraints.md
      - standard-errors.md
      - large-data.md
  - Look up:
      - reference.md
      - functions.md
      - conventions.md
      - performance.md
      - architecture.md
