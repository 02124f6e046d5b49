name: test
on: [push, pull_request]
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
      - run: python scripts/run.py test
