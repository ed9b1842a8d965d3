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
      uses: actions/setup-python@v6
      with:
        python-version: "3.13"
        update-environment: false # the job keeps its own Python, which may be the port's
    - name: Install Muster
      id: install
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        # In a container the tool cache has another path than this Python was built for, so it cannot find libpython.
        if ! "$PYTHON" -I -c '' 2>/dev/null; then
          export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}${PYTHON%/bin/*}/lib"
          echo "libraries=$LD_LIBRARY_PATH" >>"$GITHUB_OUTPUT"
        fi
        "$PYTHON" -I -m venv "$RUNNER_TEMP/muster"
        "$RUNNER_TEMP/muster/bin/python" -I -m pip install --quiet "$GITHUB_ACTION_PATH"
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
        LIBRARIES: ${{ steps.install.outputs.libraries }}
      run: |
        # Until the token comes again, the runner takes nothing in the log for a command.
        exec 2>&1
        token=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
        echo "::stop-commands::$token"
        trap 'echo "::$token::"' EXIT
        set -f
        if [[ -n $LIBRARIES ]]; then export LD_LIBRARY_PATH=$LIBRARIES; fi
        mkdir -p -- "$REPORTS"
        options=(--shard "$SHARD" --json "$REPORTS/muster.json" --junit "$REPORTS/muster.xml" --html "$REPORTS/muster.html")
        for profile in $PROFILES; do options+=(--profile "$profile"); done
        if [[ -n $KNOWN_FAILURES ]]; then options+=(--known-failures "$KNOWN_FAILURES"); fi
        for switch in "strict=$STRICT" "allow-incomplete=$ALLOW_INCOMPLETE"; do
          case ${switch#*=} in
            true | True | TRUE) options+=("--${switch%%=*}") ;;
            false | False | FALSE | "") ;;
            *) echo "muster: the input ${switch%%=*} takes true or false" && exit 2 ;;
          esac
        done
        "$RUNNER_TEMP/muster/bin/muster" check "${options[@]}" -- bash -c "$ADAPTER"
