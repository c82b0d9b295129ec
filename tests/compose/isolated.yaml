# Docker would pass the name of a stopped container on to this machine's DNS.
x-isolated: &isolated
  dns: 127.0.0.1

services:
  controller1: *isolated
  controller2: *isolated
  controller3: *isolated
  agent-near: *isolated
  agent-far: *isolated
  muster: *isolated
  web1: *isolated
  web2: *isolated
  bastion: *isolated
  db1: *isolated
  db2: *isolated
  alerts: *isolated
