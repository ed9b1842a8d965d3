- id: muster-lint
  name: muster lint
  description: Finds what in a registry table would be lost or misread.
  entry: muster lint --
  language: python
  files: (^|/)[^/]*registry[^/]*\.tsv$
