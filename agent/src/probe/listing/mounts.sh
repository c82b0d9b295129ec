# shellcheck shell=sh
# shellcheck disable=SC2016

# A row for each mount point: its source, type and options. A disk goes by its UUID, since its number can change at
# a boot. A glob leaves out what containers, sessions and the kernel's own tools mount as they go.
list_mounts() {
  # shellcheck disable=SC2012
  ls -l /dev/disk/by-uuid/ 2>/dev/null | awk '
    FILENAME != "/proc/self/mountinfo" { if (sub(/^\.\.\/\.\./, "/dev", $NF)) uuid[$NF] = "UUID=" $(NF - 2); next }
    {
      for (i = 7; i < NF && $i != "-"; i++) continue
      point = $5; type = $(i + 1); source = NF > i + 2 ? $(i + 2) : ""
      gsub(/\\040/, " ", point)
      if (source in uuid) source = uuid[source]
      if (source ~ /^\/dev\/loop/) source = "/dev/loop"
      if ($4 ~ /\/\/deleted$/) $4 = "deleted"
      count = split($6 "," $NF, all, ",")
      options = ""
      for (i = 1; i <= count; i++) {
        if (all[i] ~ /^(size|nr_inodes|fd|pgrp|pipe_ino|addr|clientaddr|mountaddr|mountport|lowerdir|upperdir|workdir)=/) continue
        if (!index(options ",", "," all[i] ",") && (all[i] != "rw" || i == 1)) options = options "," all[i]
      }
      row[point] = point "\t" source ($4 == "/" ? "" : "[" $4 "]") "\t" type "\t" substr(options, 2)
      passes[point] = type ~ /^(nsfs|binfmt_misc|tracefs|fuse\.(portal|gvfsd-fuse))$/ ||
        point ~ /^\/(var\/lib\/(docker|containerd|containers|kubelet|lxc|lxd|incus|rancher)|snap|var\/snap|proc\/sys\/fs)\// ||
        point ~ /^\/run\/(user|docker|containerd|containers|netns|credentials|snapd|k3s|crio|systemd)(\/|$)/ ||
        point ~ /\/\.local\/share\/(containers|docker)\//
      # What an automounter mounts comes and goes. Its own mount point stays.
      if (type == "autofs") { automounted[point] = row[point] }
    }
    END {
      for (point in row) {
        for (above in automounted) if (index(point, above "/") == 1) passes[point] = 1
        if (point in automounted) row[point] = automounted[point]
        print "@" row[point]
        if (!passes[point]) print "=" row[point]
      }
    }' - /proc/self/mountinfo
}
