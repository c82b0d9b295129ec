# shellcheck shell=sh
# shellcheck disable=SC2016

# Prints the ACLs and capabilities of the paths on standard input, each of which ends in a NUL, as getfattr does.
# The last must be /dev/null, which shows that whatever lists them has not died on the way.
# Few hosts have getfattr, and nearly all have perl or python. The status is 127 if none of them is there.
xattrs() {
  perl -e '
    use Config;
    ($getxattr) = $Config{ptrsize} != 8 ? () : $Config{archname} =~ /^x86_64-linux/ ? 191
      : $Config{archname} =~ /^aarch64-linux/ ? 8 : ();
    exit 127 unless $getxattr;
    @keys = qw(security.capability system.posix_acl_access system.posix_acl_default);
    $/ = "\0";
    $value = "\0" x 65536;
    while ($path = <STDIN>) {
      chop $path;
      for $key (@keys) {
        $size = syscall($getxattr, $path, $key, $value, 65536);
        next if $size < 1;
        ($name = $path) =~ s/([\\\n\r])/sprintf("\\%03o", ord $1)/ge;
        print "# file: $name\n$key=0x", unpack("H*", substr($value, 0, $size)), "\n";
      }
      $last = $path;
    }
    exit($last ne "/dev/null")'
  status=$?
  for python in python3 /usr/libexec/platform-python; do
    [ "$status" = 127 ] || return "$status"
    "$python" -ISc 'import os, re, sys
      exec("def get(path, key):\n try: return os.getxattr(path, key)\n except OSError: return None")
      keys = b"security.capability system.posix_acl_access system.posix_acl_default".split()
      paths = sys.stdin.buffer.read().split(b"\0")
      assert paths[-2] == b"/dev/null"
      found = ((path, key, get(path, key)) for path in paths for key in keys)
      name = lambda path: re.sub(b"[\\\\\n\r]", lambda it: b"\\%03o" % it.group()[0], path)
      lines = (b"# file: %s\n%s=0x%s\n" % (name(path), key, it.hex().encode()) for path, key, it in found if it)
      sys.stdout.buffer.writelines(lines)'
    status=$?
  done
  [ "$status" = 127 ] && command -v getfattr >/dev/null || return "$status"
  xargs -0 -r getfattr --absolute-names -d -e hex -m '^security\.capability$|^system\.posix_acl_' --
  # 123 is for a path that has gone.
  case $? in 0 | 123) ;; *) return 1 ;; esac
}
