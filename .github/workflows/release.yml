# Builds the packages from a tag such as v0.2.0, tries them on each platform, and publishes them.
# packaging/README.md says what the repository needs for that.
name: release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - name: Match the tag to the version, and install the oldest supported Rust
        run: |
          field() { python3 -c "import tomllib; print(tomllib.load(open('Cargo.toml', 'rb'))['workspace']['package']['$1'])"; }
          if [[ $GITHUB_REF_NAME != "v$(field version)" ]]; then
            echo "the tag is $GITHUB_REF_NAME, but Cargo.toml has version $(field version)"
            exit 1
          fi
          rustup default "$(field rust-version)"
      - run: cargo test --workspace --locked
      - run: packaging/build.sh
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: target/packages
          if-no-files-found: error

  try:
    needs: build
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - uses: actions/download-artifact@v5
        with:
          name: packages
          path: target/packages
      - run: pip install uv
      - run: python proofs/peers/packages.py target/packages

  publish:
    needs: try
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      contents: write
      id-token: write
    steps:
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      - uses: actions/download-artifact@v5
        with:
          name: packages
          path: packages
      - name: Publish to npm, the launcher last since it depends on the others
        env:
          NPM_TOKEN: ${{ secrets.NPM_TOKEN }}
        run: |
          registry=$(npm config get registry)
          npm config set "${registry#https:}:_authToken" "$NPM_TOKEN"
          mkdir binaries
          mv packages/*-{linux,darwin}-*.tgz binaries/
          for package in ./binaries/*.tgz ./packages/*.tgz; do
            npm publish "$package" --provenance --access public
          done
      - run: mkdir wheels && mv packages/*.whl wheels/
      - uses: pypa/gh-action-pypi-publish@release/v1
        with:
          packages-dir: wheels
      - name: Attach the plain binaries to a release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes packages/*.tar.gz packages/SHA256SUMS
