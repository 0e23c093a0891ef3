# Copy this to .github/workflows/engine.yml. It builds, verifies and checks an engine on a runner without a GPU.
# It expects profile.yaml, an inventory of your cards in fleet.csv, and the wheel of tools/wheel in wheels/.
name: engine
on: [push, pull_request]
permissions:
  contents: read

jobs:
  engine:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install smforge
        run: pip install wheels/smforge-*.whl
      - uses: actions/cache@v4
        with:
          path: .smforge-cache
          key: smforge-${{ hashFiles('profile.yaml', 'wheels/*') }}
          restore-keys: smforge-

      - name: Build
        run: smforge build profile.yaml -o model.engine --cache .smforge-cache --metadata "commit=$GITHUB_SHA" --strict
      - name: Verify accuracy and equal bits on every target
        run: smforge verify model.engine --junit verify.xml --strict
      - name: Check that every card of the fleet runs it
        run: smforge check model.engine --fleet fleet.csv --junit check.xml
      - name: Compare with the engine that was last released
        if: hashFiles('released.engine') != ''
        run: smforge diff released.engine model.engine --fleet fleet.csv --fail-on numerics,breaking

      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: engine
          path: |
            model.engine
            verify.xml
            check.xml
