# shellcheck shell=sh

# Ends the subshell if systemd holds the socket of a stopped daemon, since a question would start that.
require_awake() {
  [ -d /run/systemd/system ] || return 0
  case $(systemctl is-active -- "$1.socket" "$1.service" 2>/dev/null) in
    active?inactive | active?failed) echo "$1.service is stopped, and a question would start it" && exit 1 ;;
  esac
}
