- id: patchctl-lint
  name: patchctl lint
  description: Validates the patch registry. No patched package needs to be installed.
  entry: patchctl lint
  language: python
  pass_filenames: false
  # A deleted payload breaks a registry too, and pre-commit passes no deleted files.
  always_run: true
