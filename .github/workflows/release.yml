# Builds and tests every package for a tag, and leaves them in a draft release.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 150
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: scripts/build-static
      - name: Test both binaries
        run: |
          sudo apt-get update -qq
          sudo apt-get install -y -qq --no-install-recommends busybox-static podman qemu-user runc
          sudo scripts/test-static target/static
      - name: Export the components
        run: target/static/toolbay-linux-x86_64 export target/static/components
      - uses: actions/upload-artifact@v4
        with:
          name: linux
          path: target/static

  musl:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - name: Let bubblewrap make user namespaces
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: scripts/test-musl

  macos:
    needs: linux
    runs-on: macos-15
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - uses: actions/download-artifact@v4
        with:
          name: linux
          path: target/static
      - name: Build with the Linux binaries' components
        run: cargo build --locked --release --package toolbay
        env:
          TOOLBAY_PREBUILT_COMPONENTS: ${{ github.workspace }}/target/static/components
      - name: Test it, with commands under Seatbelt
        run: |
          target/release/toolbay doctor
          target/release/toolbay conform
      - uses: actions/upload-artifact@v4
        with:
          name: macos
          path: target/release/toolbay

  packages:
    needs: [linux, musl, macos]
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - uses: actions/download-artifact@v4
        with:
          path: target/built
      - name: Package all three
        working-directory: target/built
        run: |
          chmod +x linux/toolbay-linux-x86_64
          ../../scripts/package --binary macos/toolbay \
            --binary linux/toolbay-linux-x86_64 --binary linux/toolbay-linux-aarch64
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: target/dist
      - name: Draft the release
        if: github.ref_type == 'tag'
        run: |
          test "toolbay ${GITHUB_REF_NAME#v}" = "$(target/dist/toolbay-linux-x86_64 --version)"
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag \
            --notes "CHANGELOG.md lists the changes, and docs/install.md the packages." target/dist/*
        env:
          GH_TOKEN: ${{ github.token }}
