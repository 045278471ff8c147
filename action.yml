name: hazard-trace sweep
description: Check a llama.cpp build for GPU memory hazards, on a Linux runner with no GPU.

inputs:
  bin-dir:
    description: The folder that holds llama-server and the build's other programs.
    required: true
  suppressions:
    description: TOML files or shipped sets, one on each line.
    default: llama.cpp
  baseline:
    description: An earlier JSON report. Its findings do not fail the job.
    default: ""
  only:
    description: The configurations to run, one on each line. By default, all.
    default: ""
  output:
    description: A new folder for the traces and reports, and the name of their artifact.
    default: hazards

runs:
  using: composite
  steps:
    - name: Install hazard-trace
      id: install
      shell: bash
      run: |
        python3 -m venv "$RUNNER_TEMP/hazard-trace"
        "$RUNNER_TEMP/hazard-trace/bin/pip" install --quiet "$GITHUB_ACTION_PATH"

    # Hazards (exit code 1) and an inconclusive sweep (3) both fail the job.
    - name: Sweep the build
      shell: bash
      env:
        BIN_DIR: ${{ inputs.bin-dir }}
        SUPPRESSIONS: ${{ inputs.suppressions }}
        BASELINE: ${{ inputs.baseline }}
        ONLY: ${{ inputs.only }}
        OUTPUT: ${{ inputs.output }}
      run: |
        tool="$RUNNER_TEMP/hazard-trace/bin/hazard-trace"
        mapfile -t gate < <(
          sed -n 's/^./--suppressions=&/p' <<< "$SUPPRESSIONS"
          sed -n 's/^./--baseline=&/p' <<< "$BASELINE"
        )
        mapfile -t names < <(sed -n 's/^./--only=&/p' <<< "$ONLY")
        status=0
        "$tool" sweep -o "$OUTPUT" --format markdown "${gate[@]}" "${names[@]}" "$BIN_DIR" \
          | tee -a "$GITHUB_STEP_SUMMARY" || status=$?
        # These reports lack any configuration that left no trace. The summary above has it.
        traces=("$OUTPUT"/*.db)
        if [ "$status" != 2 ] && [ -e "${traces[0]}" ]; then
          report() { "$tool" report "${traces[@]}" "${gate[@]}" --format "$1"; }
          report sarif > "$OUTPUT/hazards.sarif"
          report junit > "$OUTPUT/hazards.xml"
          # The file that this replaces may be the baseline.
          report json > "$RUNNER_TEMP/hazards.json"
          mv "$RUNNER_TEMP/hazards.json" "$OUTPUT/hazards.json"
        fi
        exit "$status"

    # Open a trace on any machine with `hazard-trace view`.
    - uses: actions/upload-artifact@v4
      if: ${{ !cancelled() }}
      with:
        name: ${{ inputs.output }}
        path: ${{ inputs.output }}
