# shellcheck shell=sh
# shellcheck disable=SC2016

# A row for each kernel parameter, with its value. A glob leaves out counters, secrets, what the kernel works out from
# the memory at each boot, and the interfaces of containers.
list_sysctls() {
  [ -d /proc/sys/kernel ] || { echo '/proc/sys is not mounted' && return 1; }
  for name; do
    start=/proc/sys/$(printf %s "${name%%[*?]*}" | tr ./ /.)
    if is_glob "$name"; then mark='=' start=${start%/*}; else mark=@; fi
    [ -e "$start" ] || continue
    # Looking into the first would mount it, and reading the second has an effect.
    paths=$(find "$start" -name binfmt_misc -prune -o -type f -perm -400 ! -name stat_refresh \
      ! -name stable_secret ! -name '*_key' -print 2>/dev/null)
    [ $? -le 1 ] || { echo "find failed in $start" && return 1; }
    {
      lines "$paths" | tr '\n' '\0' | xargs -0 grep -H '' 2>/dev/null
      lines '==' "$paths"
    } | awk -v mark="$mark" '
      function dotted(path) {
        path = substr(path, 11)
        gsub(/\./, "\001", path); gsub(/\//, ".", path); gsub(/\001/, "/", path)
        return path
      }
      $0 == "==" { is_list = 1; next }
      !is_list {
        at = index($0, ":"); path = substr($0, 1, at - 1); text = substr($0, at + 1); gsub(/\t/, " ", text)
        value[path] = (path in value) && value[path] != "" ? value[path] " " text : text
        next
      }
      { name = dotted($0) }
      name == "" { next }
      mark == "=" && name ~ /^fs\.(aio-nr|dentry-state|file-nr|file-max|inode-nr|inode-state|quota\.|epoll\.max_user|fanotify\.max_user_marks)/ { next }
      mark == "=" && name ~ /^kernel\.(random\.(uuid|boot_id|entropy_avail)|ns_last_pid|pty\.nr|sched_domain\.|threads-max|perf_event_max_sample_rate)/ { next }
      mark == "=" && name ~ /^(user\.max_|dev\.cdrom\.info|vm\.(user|admin)_reserve|net\.ipv4\.(tcp|udp)_mem$|net\.netfilter\.(nf_conntrack_count|nf_log\.))/ { next }
      mark == "=" && name ~ /^net\.[a-z0-9]*\.(conf|neigh)\.(veth|br-|docker|cali|cni|lxc|flannel|podman|tap|vnet)/ { next }
      $0 in value { print mark name "\t" value[$0]; next }
      { print ((getline text <$0) < 0 ? "?" name : mark name "\t"); close($0) }' || return
  done
}
