# A drift check every hour. Copy it to .github/workflows/drift.yml, next to your Conn3x configuration.
#
# It needs a runner that has muster and conn3x and reaches the controllers, and the secret
# MUSTER_RUNNER_CREDENTIALS: the file that `muster login` wrote for a runner's token.
name: Drift

on:
  schedule:
    - cron: "17 * * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency: drift

jobs:
  drift:
    runs-on: self-hosted
    timeout-minutes: 70
    steps:
      - uses: actions/checkout@v4

      - name: Check for drift
        env:
          CREDENTIALS: ${{ secrets.MUSTER_RUNNER_CREDENTIALS }}
        run: |
          export MUSTER_CREDENTIALS="$RUNNER_TEMP/muster.json"
          (umask 077 && printf %s "$CREDENTIALS" >"$MUSTER_CREDENTIALS")
          conn3x init -input=false
          conn3x state pull | muster drift - --waivers waivers.toml --markdown "$GITHUB_STEP_SUMMARY" --junit drift.xml

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: drift
          path: drift.xml
