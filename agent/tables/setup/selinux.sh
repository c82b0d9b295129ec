# shellcheck shell=sh
# semanage and its store are real. selinuxfs and selinuxenabled are stand-ins, since the lab's kernel has no SELinux.
# The policy is the least that semanage works on. Debian's own takes many seconds for each change.
cat >base.cil <<'END'
(class file (read)) (classorder (file)) (sid kernel) (sidorder (kernel)) (mls true)
(sensitivity s0) (sensitivityorder (s0)) (category c0) (categoryorder (c0)) (sensitivitycategory s0 (c0))
(user system_u) (role object_r) (role system_r) (userrole system_u object_r) (userrole system_u system_r)
(userlevel system_u (s0)) (userrange system_u ((s0) (s0))) (selinuxuserdefault system_u ((s0) (s0)))
(type web_t) (type data_t) (typeattribute file_type) (typeattribute port_type) (typeattribute device_node)
(typeattributeset file_type (web_t data_t)) (typeattributeset port_type (web_t data_t))
(typeattributeset device_node (data_t)) (expandtypeattribute (file_type port_type device_node) false)
(roletype object_r file_type) (roletype system_r file_type) (allow web_t self (file (read)))
(sidcontext kernel (system_u system_r web_t ((s0) (s0))))
(filecon "/" any (system_u object_r data_t ((s0) (s0))))
END
printf 'SELINUX=permissive\nSELINUXTYPE=default\n' >/etc/selinux/config
mkdir -p /etc/selinux/default /sys/fs/selinux/booleans
semodule -n -i base.cil
rm /usr/sbin/selinuxenabled
install -m 755 /dev/null /usr/sbin/selinuxenabled
