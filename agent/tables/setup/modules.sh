# shellcheck shell=sh
# A stand-in: a lab must not load modules into its machine's kernel. The rest of /proc stays real.
mkdir /real_proc
mount --move /proc /real_proc 2>/dev/null || mount -t proc proc /real_proc
mount -t tmpfs proc /proc
for name in self net sys mounts; do ln -s /real_proc/$name /proc; done
