package presets

import (
	_ "embed"
	"fmt"
	"strings"
)

var (
	//go:embed system/daemonsudo.service
	systemUnit string
	//go:embed system/gate.yaml
	systemPolicy string
)

// SystemScript returns the shell script that sets up system mode with the given
// binary. It is safe to repeat, and keeps an existing policy, token and ledger.
func SystemScript(binary string) string {
	quoted := "'" + strings.ReplaceAll(binary, "'", `'\''`) + "'"
	return fmt.Sprintf(systemScript, quoted, systemUnit, systemPolicy)
}

const systemScript = `#!/bin/sh
# Sets up daemonsudo's system mode. Run it as root.
set -eu
PATH=/usr/sbin:/usr/bin:/sbin:/bin
umask 022
binary=%s

getent passwd daemonsudo >/dev/null ||
  useradd --system --user-group --no-create-home --home-dir /var/lib/daemonsudo --shell /usr/sbin/nologin daemonsudo

# A copy that only root can replace.
install -D -o root -g root -m 0755 "$binary" /usr/local/bin/daemonsudo.new
mv /usr/local/bin/daemonsudo.new /usr/local/bin/daemonsudo
ln -sf daemonsudo /usr/local/bin/dsudo

install -d -o root -g root -m 0755 /etc/daemonsudo
install -d -o daemonsudo -g daemonsudo -m 0700 /var/lib/daemonsudo
install -d -o daemonsudo -g daemonsudo -m 0755 /run/daemonsudo
[ -e /etc/daemonsudo/env ] || install -o root -g root -m 0600 /dev/null /etc/daemonsudo/env

mkdir -p /etc/systemd/system
cat >/etc/systemd/system/daemonsudo.service <<'END'
%sEND

# This file is what switches the machine over, so it comes last.
if [ ! -e /etc/daemonsudo/gate.yaml ]; then
  install -o root -g daemonsudo -m 0640 /dev/null /etc/daemonsudo/gate.yaml.new
  cat >/etc/daemonsudo/gate.yaml.new <<'END'
%sEND
  mv /etc/daemonsudo/gate.yaml.new /etc/daemonsudo/gate.yaml
fi

if [ -d /run/systemd/system ]; then
  systemctl daemon-reload
  systemctl enable daemonsudo
  systemctl restart daemonsudo
else
  echo "systemd is not running here. Start this as the account daemonsudo: /usr/local/bin/daemonsudo serve --system"
fi
echo "System mode is set up. Left to you: name the people in /etc/daemonsudo/gate.yaml, then run: sudo daemonsudo reload"
`
