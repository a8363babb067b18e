name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    container:
      image: python:3.11-bookworm
      # The thread sanitizer runs without address randomisation, which Docker's filter forbids.
      options: --init --shm-size 1g --security-opt seccomp=unconfined
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # pip clones the checkout
      - name: Let root read the runner's checkout
        run: git config --global --add safe.directory '*'
      - run: .ci/run
