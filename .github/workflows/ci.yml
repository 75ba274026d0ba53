name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    # .ci/run wants Debian and root, and mounts a small disk to fill it.
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
          fetch-depth: 0 # the upgrade tests build an earlier commit
      - uses: mamba-org/setup-micromamba@v2
      - name: Lint and test
        run: |
          docker run --rm --privileged --network host -v "$PWD:/src" -w /src \
            -v /var/run/docker.sock:/var/run/docker.sock \
            -v "$(command -v docker):/usr/local/bin/docker:ro" \
            -v /usr/libexec/docker/cli-plugins:/usr/libexec/docker/cli-plugins:ro \
            -v "$MAMBA_EXE:/usr/local/bin/micromamba:ro" \
            golang:1.27-bookworm bash -c 'git config --global safe.directory /src && .ci/run'
      - name: Build the image
        run: docker build -t kfka . && docker run --rm kfka --version

  other-systems:
    runs-on: ubuntu-24.04
    container: golang:1.27
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Compile for macOS and Windows
        run: for system in darwin windows; do GOOS=$system CGO_ENABLED=0 go build -buildvcs=false ./cmd/...; done
