# shellcheck shell=sh
# Docker and Podman, each with an image made of this machine's BusyBox.
mount -t tmpfs run /run
mkdir -p /run/sshd /dev/shm image
mount -t tmpfs shm /dev/shm
ldd /bin/busybox | grep -o '/[^ ]*' | xargs cp --parents -t image /bin/busybox
tar -cf image.tar -C image .
printf '[storage]\ndriver = "vfs"\ngraphroot = "/run/graph"\nrunroot = "/run/state"\n' >/etc/containers/storage.conf
printf '[engine]\ncgroup_manager = "cgroupfs"\nevents_logger = "none"\nruntime = "runc"\n' >/etc/containers/containers.conf
dockerd --iptables=false --storage-driver vfs --data-root /run/docker-data --cgroup-parent /muster-lab >/var/log/docker.log 2>&1 &
until_true docker ps
docker import image.tar localhost/box
podman import image.tar localhost/box
