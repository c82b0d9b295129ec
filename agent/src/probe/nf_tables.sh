# shellcheck shell=sh

# Asking for rules would load the module, and without that there are none.
has_nf_tables() {
  [ -d /sys/module/nf_tables ] || ! grep -qs '/nf_tables\.ko' "/lib/modules/$(uname -r)/modules.dep"
}
