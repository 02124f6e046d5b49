name: test
on:
  push:
  pull_request:
  schedule:
    - cron: "17 4 * * 1" # new releases of other packages come with no commit of ours
jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - if: runner.os == 'Windows'
        uses: pyvista/setup-headless-display-action@v4 # software OpenGL
      - if: runner.os == 'macOS'
        run: brew install libomp # LightGBM's OpenMP
      - run: python scripts/run.py lint
      - run: python scripts/run.py docs
      - run: python scripts/run.py test
  newest:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.x"
      - run: python scripts/run.py newest
