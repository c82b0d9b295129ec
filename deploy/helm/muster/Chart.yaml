apiVersion: v2
name: muster
description: Controllers and agents that check a fleet of hosts for drift
version: 0.1.0
appVersion: 0.1.0
