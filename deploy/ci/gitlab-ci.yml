# A drift check for scheduled pipelines. Include it in the .gitlab-ci.yml of your Conn3x configuration.
#
# It needs a runner that has muster and conn3x and reaches the controllers, and the variable
# MUSTER_CREDENTIALS, of the type File: the file that `muster login` wrote for a runner's token.
drift:
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  resource_group: drift
  timeout: 70 minutes
  script:
    - |
      # Any failure of conn3x must be 1, since 2 is let through.
      conn3x init -input=false || exit 1
      (conn3x state pull || true) | muster drift - --waivers waivers.toml --markdown drift.md --junit drift.xml
  # Drift is a warning. A host that was not read exits 1, and fails the pipeline.
  allow_failure:
    exit_codes: 2
  artifacts:
    when: always
    paths: [drift.md]
    reports:
      junit: drift.xml
