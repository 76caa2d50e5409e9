name: patchctl
description: Patch the job's installed Python packages, and export the patches' variables

inputs:
  command:
    description: A patchctl command and its options. It is split at white space, with no quoting.
    default: apply
  python:
    description: >-
      The interpreter or environment to work on. By default patchctl chooses, as it does
      without --python. Inside a project, a global Python has to be named, as `python3`.
    default: ""
  working-directory:
    description: The folder to run in. The default registry is its `patches`.
    default: .

runs:
  using: composite
  steps:
    - name: Install patchctl
      shell: bash
      # It gets an environment of its own, so that the job's packages and PATH stay as they are.
      run: |
        home="$RUNNER_TEMP/patchctl"
        if [ "$(cat "$home/source" 2>/dev/null)" = "$GITHUB_ACTION_PATH" ]; then exit 0; fi
        for python in python3 /usr/bin/python3 python3.{14..10} ""; do
          if [ -z "$python" ]; then
            echo "::error title=patchctl::patchctl needs Python 3.10 or later, with venv, on PATH"
            exit 3
          fi
          "$python" -I -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null && break
        done
        "$python" -I -m venv --clear "$home"
        # This file tells patchctl never to choose this environment as the target.
        touch "$home/patchctl-action"
        "$home/bin/python" -I -m pip install --quiet "$GITHUB_ACTION_PATH"
        echo "$GITHUB_ACTION_PATH" > "$home/source"

    - name: Run patchctl
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      # Inputs arrive as variables, so that the shell never reads one as code.
      env:
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_PYTHON: ${{ inputs.python }}
      run: |
        patchctl() { "$RUNNER_TEMP/patchctl/bin/python" -I -m patchctl "$@"; }
        read -ra words <<< "${INPUT_COMMAND//$'\n'/ }"
        if [ -n "$INPUT_PYTHON" ]; then words+=("--python=$INPUT_PYTHON"); fi
        patchctl "${words[@]}"
        if [[ "${words[0]}" =~ ^(apply|check)$ && " ${words[*]} " != *" --dry-run "* ]]; then
          # `env` has to see the same target and registry as the command did.
          shared=()
          for at in "${!words[@]}"; do
            case "${words[at]}" in
              --python | --site | --registry | --lock-timeout) shared+=("${words[@]:at:2}") ;;
              --python=* | --site=* | --registry=* | --lock-timeout=*) shared+=("${words[at]}") ;;
            esac
          done
          patchctl env --format dotenv "${shared[@]}" >> "$GITHUB_ENV"
        fi
