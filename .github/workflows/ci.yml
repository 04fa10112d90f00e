name: ci

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: pyproject.toml
      - name: Lint, test, and gate the benchmark models on their baselines
        run: .ci/run
      - uses: actions/upload-artifact@v6
        if: always()
        with:
          name: reports
          path: reports

  other-systems:
    strategy:
      fail-fast: false
      matrix:
        os: [windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: pyproject.toml
      - name: Install the simulator's MicroPython, and the oldest one
        if: runner.os == 'macOS'
        working-directory: tests/support/oldest
        run: |
          brew install micropython
          npm install --no-package-lock --ignore-scripts --no-audit --no-fund
      - run: python -m pip install -e ".[test]"
      - name: List the ports
        run: hil boards
      - name: Train the demo and verify it on the cycle model
        run: hil run --emu --out reports
      - name: Test, skipping what this system can't run
        run: pytest -n auto
