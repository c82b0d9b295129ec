%global debug_package %{nil}
%global __os_install_post %{nil}
%global _build_id_links none
%global _rpmfilename %%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm
%global _binary_payload w6.gzdio

Name: muster
Version: %{muster_version}
Release: 1
Summary: Finds what changed on hosts, over SSH
License: Apache-2.0
Recommends: ca-certificates, systemd, tzdata

%description
muster compares hosts with a baseline or a Conn3x state, and reports the
drift and all that it could not read. It changes no host.

%install
cp -a "%{tree}/." "%{buildroot}"

%post -f %{here}/postinst

%preun -f %{here}/prerm

%files
/usr/bin/muster
/usr/lib/systemd/system/muster@.service
/usr/lib/sysusers.d/muster.conf
/usr/share/bash-completion/completions/muster
/usr/share/fish/vendor_completions.d/muster.fish
/usr/share/zsh/site-functions/_muster
/usr/share/man/man1/muster*.1.gz
%license /usr/share/doc/muster/copyright
%dir /etc/muster
%config(noreplace) %verify(not group) /etc/muster/*.toml
