name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  test:
    uses: ./.github/workflows/test.yml

  archive:
    strategy:
      fail-fast: false
      matrix:
        include:
          # An old system, since a binary needs the glibc that it was built on.
          - { runner: ubuntu-22.04, untried: false }
          # Convoke has never been compiled for these. Each is released only if it builds and its archive runs.
          - { runner: ubuntu-22.04-arm, untried: true }
          - { runner: macos-15, untried: true }
    runs-on: ${{ matrix.runner }}
    continue-on-error: ${{ matrix.untried }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: release/archive --tag "$GITHUB_REF_NAME"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: target/dist
          if-no-files-found: error

  draft:
    needs: [test, archive]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" dist/* --draft --verify-tag --notes "$NOTES"
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          NOTES: >-
            [What has changed, and how to upgrade](${{ github.server_url }}/${{ github.repository }}/blob/${{ github.ref_name }}/CHANGELOG.md).
            The tests ran on x86-64 Linux. Any other archive has only done a dry run and served the console.
