name: linger
description: Plays a suite of linger's scenarios from the bundle, and fails if a secret is left behind.
inputs:
  bundle:
    description: The path of the archive that dist/make-bundle has built.
    required: true
  suite:
    description: Folders, scenario files or names of built-in scenarios, one on each line.
    required: true
  options:
    description: Further arguments of `linger check`, one on each line, such as `--baseline=accepted.toml`.
    default: ""
  results:
    description: The folder for the store, junit.xml, findings.sarif and report.html.
    default: linger-results
runs:
  using: composite
  steps:
    # The inputs go through variables, so that no shell reads them as code.
    - run: '"$GITHUB_ACTION_PATH/run"'
      shell: bash
      env:
        BUNDLE: ${{ inputs.bundle }}
        SUITE: ${{ inputs.suite }}
        OPTIONS: ${{ inputs.options }}
        RESULTS: ${{ inputs.results }}
