name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: bash .ci/run
        env:  # PyPI's PyTorch for Linux brings gigabytes of CUDA libraries
          PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
      - name: Publish the benchmark report as the job summary
        if: ${{ !cancelled() && hashFiles('reports/backends.md') != '' }}
        # A summary cannot show a local image; the plot is in the artifact.
        run: grep -v '^!\[' reports/backends.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: benchmark-report
          path: reports/
