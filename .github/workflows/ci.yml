name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 22
          cache: npm
      # Ubuntu's shader compiler is too old for our kernels, so the build takes conda-forge's.
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      # Native builds and test models are named by their content, so an older cache is still a good start.
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/engine/build
            ~/.cache/engine/tests
            ~/.cache/huggingface
          key: ubuntu-24.04-${{ hashFiles('third_party/**', 'ffi/**', 'kernels/**', 'scripts/build/**', 'tests/support/**') }}
          restore-keys: ubuntu-24.04-
      - run: .ci/run
