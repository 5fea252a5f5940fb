name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/ci.yml

  release:
    needs: test
    # The download runs on no older glibc than it was built with, so this is the oldest runner.
    runs-on: ubuntu-22.04
    timeout-minutes: 60
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      # Ubuntu's shader compiler is too old for our kernels, so the build takes conda-forge's.
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Check that the tag is the package's version
        run: test "$GITHUB_REF_NAME" = "v$(node -p 'require("./package.json").version')"
      - run: sudo apt-get update && sudo apt-get install -y g++-mingw-w64-x86-64-posix
      - run: npm run release
      - name: Serve from the download
        run: |
          tar -xf dist/release/*.tar.xz -C "$RUNNER_TEMP" --strip-components 1
          ENGINE_UNDER_TEST="$RUNNER_TEMP/engine" npm test -- tests/e2e/start-and-stop.test.ts
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        working-directory: dist/release
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file RELEASE.md ./*.tar.xz ./*.zip ./*.sha256
