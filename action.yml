name: Muster
description: Judge a port of the Muster specification, and write the results to the step summary.
inputs:
  adapter:
    description: The shell command that starts your adapter, such as `node adapter.mjs`.
    required: true
  profiles:
    description: The profiles to run, separated by spaces. By default, all that the adapter declares.
    default: ""
  known-failures:
    description: The path of your list of known failures.
    default: ""
  strict:
    description: Whether a broken SHOULD fails the job.
    default: "false"
  allow-incomplete:
    description: Whether the job passes although some requirements could not be judged.
    default: "false"
  shard:
    description: Which part of the cases to run, as I/N.
    default: 1/1
  reports:
    description: The folder for muster.json, muster.xml and muster.html.
    default: muster-reports
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: "3.13"
        update-environment: false
    - name: Install Muster
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/muster"
        "$RUNNER_TEMP/muster/bin/pip" install --quiet "$GITHUB_ACTION_PATH"
    - name: Judge the port
      shell: bash
      # Inputs reach the script as variables, so none of them can become a part of it.
      env:
        ADAPTER: ${{ inputs.adapter }}
        PROFILES: ${{ inputs.profiles }}
        KNOWN_FAILURES: ${{ inputs.known-failures }}
        STRICT: ${{ inputs.strict }}
        ALLOW_INCOMPLETE: ${{ inputs.allow-incomplete }}
        SHARD: ${{ inputs.shard }}
        REPORTS: ${{ inputs.reports }}
      run: |
        mkdir -p -- "$REPORTS"
        options=(--shard "$SHARD" --json "$REPORTS/muster.json" --junit "$REPORTS/muster.xml" --html "$REPORTS/muster.html")
        for profile in $PROFILES; do options+=(--profile "$profile"); done
        if [[ -n $KNOWN_FAILURES ]]; then options+=(--known-failures "$KNOWN_FAILURES"); fi
        if [[ $STRICT == true ]]; then options+=(--strict); fi
        if [[ $ALLOW_INCOMPLETE == true ]]; then options+=(--allow-incomplete); fi
        "$RUNNER_TEMP/muster/bin/muster" check "${options[@]}" -- bash -c "$ADAPTER"
