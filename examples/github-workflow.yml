# Gates a llama.cpp build on zero write-after-read conflicts, on a runner with no GPU.
#
# To adopt it in a llama.cpp repository:
#   1. copy this file to .github/workflows/hazards.yml;
#   2. copy accepted.toml to .github/accepted-hazards.toml;
#   3. set the repository variable HAZARD_TRACE_REPOSITORY to the owner/name of hazard-trace.
name: Memory hazards

on:
  pull_request:
  push:
    branches: [master]

permissions:
  contents: read

jobs:
  hazards:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        device: [discrete, integrated]
    env:
      DEVICE: ${{ matrix.device }}
      PORT: "8080"
      GATE: >-
        --fail-on write-after-read
        --suppressions llama.cpp
        --suppressions .github/accepted-hazards.toml
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5

      - uses: actions/checkout@v5
        with:
          repository: ${{ vars.HAZARD_TRACE_REPOSITORY }}
          path: .hazard-trace

      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"

      - name: Install hazard-trace
        id: install
        run: pip install ./.hazard-trace gguf

      # ggml must be a shared library. -g1 gives the findings their source lines.
      - name: Build llama-server
        id: build
        run: |
          cmake -B build -DCMAKE_BUILD_TYPE=Release -DCMAKE_CXX_FLAGS=-g1 \
            -DBUILD_SHARED_LIBS=ON -DGGML_NATIVE=OFF -DLLAMA_OPENSSL=OFF -DLLAMA_BUILD_TESTS=OFF
          cmake --build build -j "$(nproc)" --target llama-server

      - name: Generate a small model
        run: python .hazard-trace/examples/tiny_model.py model.gguf

      # Exit code 1 (hazards) and 3 (inconclusive) both fail the job.
      - name: Record and gate
        id: gate
        run: |
          read -ra gate <<< "$GATE"
          hazard-trace run -o trace.db --check "${gate[@]}" --simulate "$DEVICE" --exercise \
            -- build/bin/llama-server -m model.gguf -ngl 99 -np 4 -ub 16 -t 1 --port "$PORT"

      - name: Write the reports
        if: ${{ !cancelled() && hashFiles('trace.db') != '' }}
        run: |
          read -ra gate <<< "$GATE"
          hazard-trace report trace.db "${gate[@]}" --format markdown >> "$GITHUB_STEP_SUMMARY"
          hazard-trace report trace.db "${gate[@]}" --format sarif > hazards.sarif
          hazard-trace report trace.db "${gate[@]}" --format junit > hazards.xml

      # Open the trace on any machine with `hazard-trace view trace.db`.
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: hazards-${{ matrix.device }}
          path: |
            trace.db
            hazards.sarif
            hazards.xml
