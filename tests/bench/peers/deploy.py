from pyinfra import host
from pyinfra.facts.server import Command
from pyinfra.operations import apt, files, server, systemd

steps = host.data.steps

for number in steps["files"]:
    files.put(
        name=str(number),
        src="content",
        dest=f"{steps['folder']}/{host.name}/{number}",
        mode="644",
        user="root",
        group="root",
        create_remote_dir=False,
    )

apt.packages(name="packages", packages=steps["packages"])

for service in steps["services"]:
    systemd.service(name=service, service=service, running=True, enabled=True)

if host.get_fact(Command, f"{steps['guard']} && echo holds || true") != "holds":
    server.shell(name="guard", commands="false")
