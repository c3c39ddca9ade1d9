site_name: nncontrol
theme: readthedocs
exclude_docs: "*.py"
plugins:
  - search
  - mkdocstrings
nav:
  - index.md
  - getting-started.md
  - diagrams.md
  - configurations.md
  - gradient-methods.md
  - files.md
  - preparing.md
  - identification.md
  - online-learning.md
  - control.md
  - own-controllers.md
  - deployment.md
  - command-line.md
  - recurrent.md
  - associative.md
  - gallery.md
  - reference.md
  - figures.md
  - limits.md
  - architecture.md
  - from-matlab.md
