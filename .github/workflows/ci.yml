name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  # Docker runs here, so the tests start Apache Kafka through testcontainers.
  tests:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    env:
      # Its torch is the pinned one, without several gigabytes of CUDA.
      PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/setup-go@v5
        with:
          go-version-file: examples/go/go.mod
      - run: docker info
      - run: .ci/run

  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: docker compose build
      - run: docker compose up --wait
      - name: Answer from the documents, and prove the topic
        run: |
          selfrag() { docker compose run --rm -T cli "$@"; }
          selfrag ingest examples/bank
          selfrag ask "What is the daily limit for cash withdrawals?" | tee answer.txt
          grep -q '500.*\[1\]' answer.txt
          for _ in {1..10}; do selfrag audit verify --kafka && exit; sleep 5; done
          exit 1
      - if: failure()
        run: docker compose logs
