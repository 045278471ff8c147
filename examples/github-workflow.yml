# Gates a llama.cpp build on zero memory hazards of any kind, on a runner with no GPU.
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
    steps:
      - uses: actions/checkout@v5

      - uses: actions/checkout@v5
        with:
          repository: ${{ vars.HAZARD_TRACE_REPOSITORY }}
          path: .hazard-trace

      # -g1 gives the findings their source lines.
      - name: Build llama.cpp
        run: |
          cmake -B build -DCMAKE_BUILD_TYPE=Release -DCMAKE_CXX_FLAGS=-g1 \
            -DGGML_NATIVE=OFF -DLLAMA_OPENSSL=OFF -DLLAMA_BUILD_TESTS=OFF
          cmake --build build -j "$(nproc)"

      - uses: ./.hazard-trace
        with:
          bin-dir: build/bin
          suppressions: |
            llama.cpp
            .github/accepted-hazards.toml
