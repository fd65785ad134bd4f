name: Wheels

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  sdist:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - run: pipx run build --sdist
      - uses: actions/upload-artifact@v7
        with:
          name: sdist
          path: dist/*.tar.gz

  # Built from the sdist, so that a file missing from it fails here. Settings: pyproject.toml.
  wheels:
    needs: sdist
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: sdist
      - run: tar --extract --strip-components=1 --file fastreg-*.tar.gz
        shell: bash
      - if: runner.os == 'Windows'
        id: msys2
        uses: msys2/setup-msys2@v2
        with:
          msystem: CLANG64
          install: mingw-w64-clang-x86_64-clang mingw-w64-clang-x86_64-lld
      - name: Build with MinGW's Clang
        if: runner.os == 'Windows'
        shell: bash
        run: echo "CC=$(cygpath --mixed "$MSYS2")/clang64/bin/clang.exe" >> "$GITHUB_ENV"
        env:
          MSYS2: ${{ steps.msys2.outputs.msys2-location }}
      - uses: pypa/cibuildwheel@v4.4.0
      - uses: actions/upload-artifact@v7
        with:
          name: wheels-${{ matrix.os }}
          path: wheelhouse/*.whl
