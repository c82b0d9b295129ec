//! Distance, and faults of agents, clocks and disks, with real processes. The simulation tries many more mixtures.

mod agents;
mod clocks;
mod disks;
mod distance;
mod limits;
mod signals;

use muster_lab::{Cluster, Lab, Service};

/// Starts `service` again with `shim.c` in it, which reads the files `NAME.clock` and `NAME.sync`.
fn restart_with_shim(lab: &Lab, service: &mut Service<'_>) {
    if !lab.path("shim.so").exists() {
        lab.append("shim.c", include_str!("bad_days/shim.c"));
        lab.sh("cc -shared -fPIC -o shim.so shim.c");
    }
    let name = &service.name;
    let variables =
        format!("env LD_PRELOAD=./shim.so SHIM_CLOCK={name}.clock SHIM_SYNC={name}.sync");
    service
        .wrapper
        .extend(variables.split(' ').map(str::to_owned));
    service.kill();
    service.start();
}

fn times_led(cluster: &Cluster<'_>) -> usize {
    let logs = cluster
        .controllers
        .iter()
        .map(|(controller, _)| controller.log());
    logs.map(|log| log.matches("INFO leading").count()).sum()
}
