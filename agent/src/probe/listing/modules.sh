# shellcheck shell=sh
# shellcheck disable=SC2016

# A row for each loaded module, with the letters that it taints the kernel with. A kernel may have no modules at all.
list_modules() {
  [ -e /proc/self ] || { echo '/proc is not mounted' && return 1; }
  [ ! -e /proc/modules ] || awk '{ taint = $7; gsub(/[^A-Z]/, "", taint); print "=" $1 "\t" taint }' /proc/modules
}
