# A host to check, or a bastion.
ARG BASE
FROM $BASE

RUN command -v sshd || (apt-get update && apt-get install -y --no-install-recommends openssh-server)
RUN useradd --create-home --password '*' reader && mkdir -p /run/sshd && echo 'Managed by the platform team' >/etc/motd
COPY . /demo
CMD ["/usr/sbin/sshd", "-De", "-o", "HostKey=/host-keys/host", "-o", "AuthorizedKeysFile=/host-keys/authorized"]
