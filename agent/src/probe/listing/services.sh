# shellcheck shell=sh
# shellcheck disable=SC2016,SC2154

# A row for each unit: whether it runs, is enabled, is masked, and is failing.
list_services() {
  named='' files='' loaded=''
  for name; do
    if ! is_glob "$name"; then
      named="$named $name"
    elif [ -z "$files" ] && [ -d /run/systemd/system ]; then
      files=$(quietly systemctl list-unit-files --no-legend --no-pager --full -t service,timer,socket,path) ||
        { lines "$files" && return 1; }
      loaded=$(quietly systemctl show --all --no-pager -p "$unit_properties,Type,RemainAfterExit,TriggeredBy" \
        -- '*.service' '*.timer' '*.socket' '*.path') || { lines "$loaded" && return 1; }
    fi
  done
  shown=
  # shellcheck disable=SC2086
  [ -z "$named" ] || shown=$(show_units_patiently $named) || { lines "$shown" && return 1; }
  read -r uptime _ </proc/uptime
  lines "$files" '== loaded' "$loaded" '== named' "$shown" '== end' | awk -v uptime="$uptime" '
    BEGIN { expected = split(ARGV[1], asked, " "); ARGC = 1 }
    function keep(    key, id) {
      if (!("LoadState" in unit)) return
      id = section == "named" ? "@" asked[++count] : "=" unit["Id"]
      ids[id]
      for (key in unit) has[id, key] = unit[key]
      split("", unit)
    }
    # It waits to be started again after a failure, or has just been for the third time.
    function loops(id) {
      if (has[id, "SubState"] ~ /^auto-restart/) return has[id, "Result"] != "success"
      return has[id, "NRestarts"] + 0 >= 3 && id !~ /getty/ && has[id, "ActiveState"] ~ /^activ/ &&
        uptime - has[id, "ExecMainStartTimestampMonotonic"] / 1000000 < 10
    }
    function row(id, state, counts,    failing, runs) {
      failing = loops(id) || (counts && has[id, "ActiveState"] == "failed")
      runs = counts && !failing && has[id, "ActiveState"] ~ /^(active|activating|reloading)$/
      if (id ~ /^=/ && (state ~ /^(static|indirect)$/ || id ~ /@\.[a-z]*$/)) runs = ""
      print id "\t" runs "\t" (state ~ /^enabled/) "\t" (state ~ /^masked/) "\t" (failing ? 1 : "")
    }
    # Whether it runs is then up to a timer, a socket or a caller, and changes by itself.
    function on_demand(id, state) {
      if (state ~ /^(static|indirect)$/ || (has[id, "Type"] == "oneshot" && has[id, "RemainAfterExit"] != "yes")) return 1
      return state !~ /^enabled/ && (has[id, "TriggeredBy"] != "" || has[id, "Type"] == "dbus")
    }
    /^== / { keep(); section = $2; next }
    section == "" { if (NF > 1 && $2 != "alias") on_disk["=" $1] = $2; next }
    /^OnDisk / { answer[$2] = substr($0, length($2) + 9); next }
    NF { at = index($0, "="); unit[substr($0, 1, at - 1)] = substr($0, at + 1); next }
    { keep() }
    END {
      if (count != expected) { print "systemctl did not say what state each unit is in"; exit 1 }
      for (id in ids) {
        state = has[id, "UnitFileState"]
        if (id ~ /^=.*@/ && state ~ /^enabled/) on_disk[id] = state
        if (id ~ /^=/) continue
        said = answer[has[id, "Id"]]
        if (said ~ /^masked/ || state !~ /^(generated|bad)$/) state = said ~ /No such file or directory$/ ? "not-found" : said
        if (state == "" || state ~ / /) { print "systemctl did not say whether " substr(id, 2) " is enabled: " said; exit 1 }
        if (has[id, "LoadState"] != "not-found" || state != "not-found") row(id, state, 1)
      }
      for (id in on_disk) row(id, on_disk[id], !on_demand(id, on_disk[id]))
    }' "$named"
}
