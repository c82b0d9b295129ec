import json
from pathlib import Path

_fleet = json.loads(Path("fleet.json").read_text())["all"]
_shared = {
    "steps": _fleet["vars"],
    "ssh_port": _fleet["vars"]["ansible_port"],
    "ssh_user": "deploy",
    "ssh_key": "id",
    "ssh_known_hosts_file": "plain_hosts",
    "ssh_strict_host_key_checking": "yes",
    "ssh_allow_agent": False,
    "ssh_look_for_keys": False,
    "_sudo": True,
}

fleet = [
    (name, {"ssh_hostname": host["ansible_host"], **_shared})
    for name, host in _fleet["hosts"].items()
]
