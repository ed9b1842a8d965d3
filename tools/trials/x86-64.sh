#!/usr/bin/env bash
# Runs the gate on x86-64, from a Debian machine of any kind: it boots Debian's amd64 kernel under emulation, with no
# network, and there judges the Go port and two planted races as an ordinary user.
#
# Usage: tools/trials/x86-64.sh WORK-FOLDER. It needs `make lint` to have made .venv, and the packages
# qemu-system-x86, mmdebstrap, cpio and golang-go.
set -euo pipefail
repository=$(cd "$(dirname "$0")/../.." && pwd)
mkdir -p "$1" && cd "$1"

[[ -d root ]] || mmdebstrap --variant=extract --arch=amd64 \
  --include=linux-image-amd64,python3,busybox-static,dash,coreutils,util-linux,libseccomp2 bookworm root
rm -rf root/opt/muster
"$repository/.venv/bin/pip" install --quiet --target root/opt/muster --python-version 3.11 --only-binary :all: \
  --platform manylinux_2_28_x86_64 --platform manylinux2014_x86_64 "$repository" pytest
cp "$repository/conformance/tests/test_gate.py" root/opt/
(cd "$repository/conformance/ports/go" && GOARCH=amd64 CGO_ENABLED=0 go build -buildvcs=false -o "$OLDPWD/root/opt/go-port" .)
mkdir -p root/usr/lib/python3/dist-packages root/{dev,proc,tmp}
echo /opt/muster >root/usr/lib/python3/dist-packages/muster.pth
"$repository/.venv/bin/python" -m compileall -q -f --invalidation-mode checked-hash root/usr/lib/python3.11 root/opt/muster \
  >/dev/null || true # some packages ship files that are not meant to compile

cat >root/opt/trial <<'END'
cd /tmp
uname -srm && id -u
expect() {
  wanted=$1 && shift
  echo "+ $*"
  python3 -m "$@" >output 2>&1 # on a terminal it would spend its time on a progress bar
  [ $? = "$wanted" ] || failed=yes
  cat output
}
expect 1 muster_tools check --timeout 300 -k search/dead-holder --planted lock/unlinks-by-descriptor
expect 1 muster_tools check --timeout 300 -k search/dead-holder --planted lock/renames-over
expect 0 muster_tools check --timeout 300 --strict -k lock/search -- /opt/go-port
expect 0 muster_tools check --timeout 300 --strict -k lock/forced -k lock/traced -- /opt/go-port
expect 0 pytest -q -p no:cacheprovider /opt/test_gate.py
[ "${failed-}" ] || echo "the trial has passed"
END
cat >root/init <<'END'
#!/bin/busybox sh
export PATH=/usr/bin:/bin LANG=C.UTF-8 HOME=/tmp
busybox mount -t proc proc /proc
busybox mount -t devtmpfs dev /dev
busybox ln -s /proc/self/fd /dev/fd
busybox mkdir -p /dev/shm
busybox mount -t tmpfs shm /dev/shm
busybox mount -t tmpfs tmp /tmp
echo 1 >/proc/sys/kernel/yama/ptrace_scope # as on Ubuntu
/usr/bin/setpriv --reuid 1000 --regid 1000 --clear-groups /bin/dash /opt/trial
busybox poweroff -f
END
chmod +x root/init

(cd root && find . \( -path ./boot -o -path '*/lib/modules' -o -path ./usr/share/doc -o -path ./usr/share/locale \) -prune \
  -o -print | cpio --quiet -o -H newc) >initrd
nice qemu-system-x86_64 -m 2G -nographic -nic none -no-reboot -kernel root/boot/vmlinuz-* -initrd initrd \
  -append 'console=ttyS0 quiet panic=-1' </dev/null | tee log
grep -q 'the trial has passed' log
